"""The compiled loops behind `weighted_ap`. The innermost runs over the weightings, side by side.

Counts are floats and rows are indexed in place, since only then are those loops vectorised.
"""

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
    # How often each image is in each sum, as it stands after the last event.
    times = np.zeros((2 + 2 * levels, len(weights)), np.int32)
    for source in label_image:
        times[2 * levels, source] += 1
    stop = events[-1] + 1 if len(events) else 0
    for row in range(stop):
        times[2 * levels + 1, image[row]] += fits[row]
    for event in range(len(events)):
        row = events[event]
        for level in range(levels):
            times[level, image[row]] += outcome[event, level] == TRUE
            times[levels + level, image[row]] += _extra(outcome[event, level], fits[row])
    sums = np.zeros((len(times), width))
    for kind in range(len(times)):
        for source in range(len(weights)):
            often = float(times[kind, source])
            if often:
                for n in range(width):
                    sums[kind, n] += often * weights[source, n]
    true, extra, labels = sums[:levels], sums[levels:], sums[2 * levels]

    best, reached = np.zeros((levels, width)), np.zeros((levels, width))
    area, drawn, seen = np.zeros(width), np.zeros(width), np.zeros(width, np.int32)
    for n in range(width):
        seen[n] = sums[2 * levels + 1, n]
        for level in range(levels):
            reached[level, n] = _recalls_reached(true[level, n], labels[n])
    event = len(events) - 1
    for row in range(stop - 1, -1, -1):
        source = image[row]
        if event >= 0 and events[event] == row:
            for n in range(width):
                drawn[n] = weights[source, n]
            for level in range(levels):
                if outcome[event, level] == TRUE:
                    for n in range(width):
                        precision = true[level, n] / max(seen[n] + extra[level, n], 1.0)
                        best[level, n] = max(best[level, n], precision)
                        true[level, n] -= drawn[n]
                    for n in range(width):
                        before = _recalls_reached(true[level, n], labels[n])
                        area[n] += best[level, n] * (reached[level, n] - before)
                        reached[level, n] = before
                more = float(_extra(outcome[event, level], fits[row]))
                if more:
                    for n in range(width):
                        extra[level, n] -= more * drawn[n]
            event -= 1
        if fits[row]:
            for n in range(width):
                seen[n] -= weights[source, n]
    for n in range(width):
        for level in range(levels):
            area[n] += best[level, n]  # at recall 0
        area[n] = area[n] / (101 * levels) if labels[n] else np.nan
    return area


@compiled
def _extra(outcome: int, fits: bool) -> int:
    """A detection is counted if it fits the size. This corrects that by its match."""
    return int(outcome == TRUE and not fits) - int(outcome == IGNORED and fits)


@compiled
def _recalls_reached(true: float, labels: float) -> float:
    """Of COCO's 101, which are multiples of 0.01 in float64."""
    recall = true / max(labels, 1.0)
    nearest = np.floor(recall * 100 + 0.5)
    return float(nearest + (1.0 if nearest * 0.01 <= recall else 0.0))
