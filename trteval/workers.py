"""A pool of child processes, for Python code that would otherwise hold up the interpreter.

`multiprocessing` will not do: a fork is unsafe beside CUDA and threads, and its other ways of
starting run the user's own script again.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from trteval.children import child_command, child_environment, how_it_ended, take_stdout
from trteval.errors import TrtevalError

T = TypeVar("T")
_NICENESS = 10
_MOST_PROCESSES = 16  # each takes from 30 MB to a few hundred


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


class Workers:
    """A process starts only when all the others are busy. They yield the CPU to their parent.

    Work that is not `worth_a_process` is done at once, in this one.
    """

    def __init__(self, worth_a_process: bool = True) -> None:
        self.processes = min(usable_cores(), _MOST_PROCESSES) * worth_a_process
        self._threads = ThreadPoolExecutor(self.processes or 1, "trteval-worker")
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._starting, self._closed = threading.Lock(), False

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        """`function` must be at the top of a module that is quick to import."""
        if self.processes:
            return self._threads.submit(self._call, function, arguments)
        done: Future[T] = Future()
        done.set_result(function(*arguments))
        return done

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._starting:
            self._closed = True
        for child in self._children.values():
            child.kill()
        self._threads.shutdown()
        for child in self._children.values():
            with suppress(OSError), child:  # which closes its pipes, and waits for it
                pass

    def _own_child(self) -> "subprocess.Popen[bytes]":
        with self._starting:
            if self._closed:
                raise CancelledError
            if threading.get_ident() not in self._children:
                self._children[threading.get_ident()] = subprocess.Popen(
                    child_command(__name__),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env={**child_environment(), "OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,  # a Ctrl-C is for the parent
                )
            return self._children[threading.get_ident()]

    def _call(self, function: Callable[..., T], arguments: tuple[object, ...]) -> Any:
        child = self._own_child()
        assert child.stdin and child.stdout
        try:
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
            result = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise TrtevalError(f"A worker process {how_it_ended(child.wait())}.") from None
        if isinstance(result, Exception):
            raise result
        return result


def _serve() -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)
    with take_stdout() as replies:
        while sys.stdin.buffer.peek():  # type: ignore[union-attr]
            try:
                function, arguments = pickle.load(sys.stdin.buffer)
                result = function(*arguments)
            except Exception as error:
                result = error
            pickle.dump(result, replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
