"""Work on rows by the group that each belongs to, with no loop over the groups."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer[Any]]
_PAIRS_AT_ONCE = 1 << 15  # so that their arrays stay in the cache
_MAGNITUDE = 0x7FFFFFFF  # of a float32

T = TypeVar("T")


def stable_order(values: Ints) -> Ints:
    """A stable argsort. Sorting each value with its position in one number is much quicker."""
    bits = len(values).bit_length()
    if not len(values) or values.min() < 0 or int(values.max()).bit_length() + bits > 63:
        return values.argsort(kind="stable")
    keys = np.left_shift(values, bits, dtype=np.int64)
    keys |= np.arange(len(values))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def best_first(score: NDArray[Any], groups: Ints | None = None) -> Ints:
    """The rows by group, then by falling score. Equal scores keep their order."""
    # Positive floats order as their bits do. The second sort only corrects what that leaves.
    rough = np.maximum(score, 0).astype(np.float32).view(np.int32) & _MAGNITUDE
    order = stable_order(_MAGNITUDE - rough)
    order = order[np.argsort(-score[order], kind="stable")]
    return order if groups is None else order[stable_order(groups[order])]


def slices_of(counts: Iterable[int]) -> Iterator[slice]:
    """The rows of groups that follow each other, and have so many."""
    return itertools.starmap(slice, itertools.pairwise(itertools.accumulate(counts, initial=0)))


def rows_of_groups(groups: Ints, count: int) -> list[Ints]:
    """The rows of each of the groups 0 to `count` - 1, in their order."""
    small = groups.astype(np.min_scalar_type(count))  # which NumPy sorts in one or two passes
    return np.split(small.argsort(kind="stable"), np.bincount(small, minlength=count).cumsum()[:-1])


def pairs_in_ranges(values: Ints, low: Ints, high: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The positions of each value and each range that holds it, a bounded number at a time.

    The ranges come in order, and include their ends.
    """
    order = stable_order(values)
    ordered = values[order]
    first, end = ordered.searchsorted(low), ordered.searchsorted(high, "right")
    inside = np.maximum(end - first, 0)
    for some in np.split(np.arange(len(low)), run_starts(inside.cumsum() // _PAIRS_AT_ONCE)[1:]):
        counts = inside[some]
        other = np.repeat(some, counts)
        yield order[np.arange(len(other)) + np.repeat(end[some] - counts.cumsum(), counts)], other


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values begins."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return np.flatnonzero(changes)


def best_in_groups(groups: Ints, merit: NDArray[Any]) -> Ints:
    """The position of each group's first row of the highest merit, in the order of the groups."""
    order = np.lexsort((-merit, groups))
    return order[run_starts(groups[order])]


def ranks_in_groups(groups: Ints) -> Ints:
    """How many earlier rows have the same group."""
    order, ranks = stable_order(groups), np.empty(len(groups), np.intp)
    starts = run_starts(groups[order])
    ranks[order] = np.arange(len(groups)) - np.repeat(starts, np.diff(starts, append=len(groups)))
    return ranks


def spread(items: Sequence[T], most: int) -> list[T]:
    """Take up to `most`, evenly from first to last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)
    return [items[place] for place in places]
