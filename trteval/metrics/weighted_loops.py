"""The compiled loops behind `weighted_ap`. The innermost runs over the weightings, side by side."""

import numpy as np

from trteval.boxes import Bools, Floats, Ints
from trteval.metrics.matching import IGNORED, TRUE
from trteval.system.compiled import compiled


@compiled
def class_ap(
    image: Ints, fits: Bools, events: Ints, outcome: Ints, label_image: Ints, weights: Ints
) -> Floats:
    """One class's AP under each column of `weights` (images, weightings). NaN with no label.

    The detections are best first. `outcome` (events, thresholds) is that of those in `events`.
    The precision envelope is the best that follows, so they are walked from the worst.
    """
    levels, width = outcome.shape[1], weights.shape[1]
    labels, seen = np.zeros(width, np.int32), np.zeros(width, np.int32)
    true, extra = np.zeros((levels, width), np.int32), np.zeros((levels, width), np.int32)
    for source in label_image:
        _add(labels, weights[source], 1)
    stop = events[-1] + 1 if len(events) else 0
    for row in range(stop):
        if fits[row]:
            _add(seen, weights[image[row]], 1)
    for event in range(len(events)):
        row = events[event]
        for level in range(levels):
            _count(
                true[level], extra[level], weights[image[row]], outcome[event, level], fits[row], 1
            )

    best, area = np.zeros((levels, width)), np.zeros(width)
    reached = np.empty((levels, width))
    for level in range(levels):
        for n in range(width):
            reached[level, n] = _recalls_reached(true[level, n], labels[n])
    event = len(events) - 1
    for row in range(stop - 1, -1, -1):
        drawn = weights[image[row]]
        if event >= 0 and events[event] == row:
            for level in range(levels):
                hits, more, top, steps = true[level], extra[level], best[level], reached[level]
                if outcome[event, level] == TRUE:
                    for n in range(width):
                        top[n] = max(top[n], hits[n] / max(seen[n] + more[n], 1))
                        before = _recalls_reached(hits[n] - drawn[n], labels[n])
                        area[n] += top[n] * (steps[n] - before)
                        steps[n] = before
                _count(hits, more, drawn, outcome[event, level], fits[row], -1)
            event -= 1
        if fits[row]:
            _add(seen, drawn, -1)
    for n in range(width):
        for level in range(levels):
            area[n] += best[level, n]  # at recall 0
        area[n] = area[n] / (101 * levels) if labels[n] else np.nan
    return area


@compiled
def _count(true: Ints, extra: Ints, drawn: Ints, outcome: int, fits: bool, sign: int) -> None:
    """A detection is counted if it fits the size. `extra` corrects that by its match."""
    if outcome == TRUE:
        _add(true, drawn, sign)
        if not fits:
            _add(extra, drawn, sign)
    elif outcome == IGNORED and fits:
        _add(extra, drawn, -sign)


@compiled
def _add(sums: Ints, drawn: Ints, sign: int) -> None:
    for n in range(len(sums)):
        sums[n] += sign * drawn[n]


@compiled
def _recalls_reached(true: int, labels: int) -> float:
    """Of COCO's 101, which are multiples of 0.01 in float64."""
    recall = true / max(labels, 1)
    nearest = np.floor(recall * 100 + 0.5)
    return float(nearest + (nearest * 0.01 <= recall))
