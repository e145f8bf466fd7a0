"""Count detections at every confidence, and choose the confidence that best meets a goal."""

from collections.abc import Sequence

import numpy as np

from trteval.boxes import Bools, Floats, Ints


def conf_grid(lowest: float, also: Sequence[float] = ()) -> Floats:
    """The confidences to choose from: each thousandth from `lowest` on."""
    grid = np.union1d(np.arange(1, 1000) / 1000, [lowest or 0.001, *also])
    return grid[grid >= lowest]


def count_above(score: Floats, grid: Floats) -> Ints:
    return len(score) - np.sort(score).searchsorted(grid.astype(score.dtype), "right")


def conf_for_count(score: Floats, wanted: int, grid: Floats, near: float) -> float:
    """The one that keeps the nearest to `wanted` detections, and then the nearest to `near`."""
    return float(grid[np.lexsort((abs(grid - near), abs(count_above(score, grid) - wanted)))[0]])


def best_conf(
    score: Floats,
    true: Bools,
    labels: int,
    grid: Floats,
    min_recall: float | None = None,
    min_precision: float | None = None,
) -> float | None:
    """The best F1 with no floor or with both. With one, the best of the other figure.

    None if no confidence meets the floors. Of several equally good ones it takes the middle.
    """
    hits, found = count_above(score[true], grid), count_above(score, grid)
    recall, precision = hits / max(labels, 1), hits / np.maximum(found, 1)
    merit = 2 * hits / np.maximum(found + labels, 1)
    if (min_recall is None) != (min_precision is None):
        merit = (precision if min_precision is None else recall) + 1e-9 * merit
    least = 1 - 1e-12  # 90 / 100 may round to just above 9 / 10
    meets = (recall >= (min_recall or 0) * least) & (precision >= (min_precision or 0) * least)
    if not (meets := meets & (hits > 0)).any():
        return None
    best = np.flatnonzero(meets & (merit == merit[meets].max()))
    return float(grid[best[len(best) // 2]])
