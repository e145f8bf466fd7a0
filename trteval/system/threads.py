"""Spread work that leaves the GIL alone over the cores."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from trteval.system.children import usable_cores

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 4  # each holds its work in memory, and more would mostly wait for the GIL


def in_order(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on a few threads, which stay only a little ahead of the caller."""
    threads = min(usable_cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads, "trteval-work") as pool:
        started = (pool.submit(function, item) for item in items)
        ahead = deque(itertools.islice(started, threads))
        while ahead:
            ahead.extend(itertools.islice(started, 1))
            yield ahead.popleft().result()
