"""Work on rows by the group that each belongs to, with no loop over the groups."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer[Any]]
_PAIRS_AT_ONCE = 1 << 15  # so that their arrays stay in the cache


def pairs_in_groups(a: Ints, b: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The positions of every pair with equal values, in order and a bounded number at a time."""
    by_group = b.argsort(kind="stable")
    first, end = (b[by_group].searchsorted(a, side) for side in ("left", "right"))
    partners = end - first
    edges = run_starts(partners.cumsum() // _PAIRS_AT_ONCE)[1:]
    for rows in np.split(np.arange(len(a)), edges):
        counts = partners[rows]
        row = np.repeat(rows, counts)
        yield row, by_group[np.arange(len(row)) + np.repeat(end[rows] - counts.cumsum(), counts)]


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
    order = groups.argsort(kind="stable")
    ordered, ranks = groups[order], np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - ordered.searchsorted(ordered)
    return ranks
