"""COCO AP from matches, with each image counted as often as its weight says.

The curve can only rise at a true detection, so it is evaluated there alone. The many detections
between two of them are needed only as a sum.
"""

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.metrics.curves import RECALLS, as_steps, falling, running
from trteval.metrics.matching import IGNORED, SIZES, THRESHOLDS, TRUE, Matches

_CELLS = 1 << 20  # detections x weightings that are worked on at once


def weighted_ap(matches: Matches, weights: Ints, size: str = "all") -> Floats:
    """(weightings, classes), from `weights` (weightings, images). NaN where no label is drawn."""
    lane = list(SIZES).index(size)
    ap = np.full((len(weights), matches.classes), np.nan)
    edges = matches.class_id.searchsorted(np.arange(matches.classes + 1))
    event_edges = matches.events.searchsorted(edges)
    for class_id in np.unique(matches.label_class[matches.label_fits[:, lane]]).tolist():
        wanted = (matches.label_class == class_id) & matches.label_fits[:, lane]
        within = slice(*event_edges[class_id : class_id + 2])
        curve = _Curve(matches, lane, edges[class_id], within)
        step = max(_CELLS // max(len(curve.images), int(wanted.sum())), 1)
        for start in range(0, len(weights), step):
            part = weights[start : start + step]
            labels = part.take(matches.label_image[wanted], 1).sum(1, np.int64)
            ap[start : start + step, class_id] = np.where(labels, curve.ap(part, labels), np.nan)
    return ap


def precision_by_recall(matches: Matches) -> Floats:
    """The class mean of COCO's precision at its 101 recalls, at IoU 0.5."""
    outcome = np.zeros(len(matches.image), np.int8)
    outcome[matches.events] = matches.outcome[:, 0, 0]
    labels = np.bincount(matches.label_class[matches.label_fits[:, 0]])
    curves = []
    for class_id in np.flatnonzero(labels):
        true = outcome[(matches.class_id == class_id) & (outcome != IGNORED)] == TRUE
        curves.append(as_steps(*running(true, labels[class_id])))
    return np.asarray(np.mean(curves, 0))


def class_mean(ap: Floats) -> Floats:
    """Over the last axis, without the classes that have no label. NaN if none has."""
    defined = np.isfinite(ap).sum(-1)
    return np.asarray(np.nansum(ap, -1) / np.where(defined, defined, np.nan))


class _Curve:
    """What does not depend on the weights, for one class and size."""

    def __init__(self, matches: Matches, lane: int, first: int, within: slice) -> None:
        outcome = matches.outcome[within, lane]
        true, fits = outcome == TRUE, matches.fits[matches.events[within], lane, None]
        # A detection is counted if it fits the size, unless its match says otherwise.
        correction = (true & ~fits).astype(np.int8) - ((outcome == IGNORED) & fits)
        needed = (true | (correction != 0)).any(1)
        events = matches.events[within][needed]
        counted = first + np.flatnonzero(matches.fits[first : events.max(initial=-1) + 1, lane])
        self.images, self._event_images = matches.image[counted], matches.image[events]
        self._counted_before = counted.searchsorted(events, "right")
        self._levels = [
            (np.flatnonzero(hits), np.flatnonzero(change), change[change != 0])
            for hits, change in zip(true[needed].T, correction[needed].T, strict=True)
            if hits.any()
        ]

    def ap(self, weights: Ints, labels: Ints) -> Floats:
        total = np.zeros(len(weights))
        counted = _running(weights.take(self.images, 1)).take(self._counted_before, 1)
        drawn = weights.take(self._event_images, 1)
        # How many of the 101 recalls each number of true detections reaches.
        recalls = np.arange(labels.max() + 1) / np.maximum(labels, 1)[:, None]
        reached = RECALLS.searchsorted(recalls, "right").astype(np.int8)
        offsets = np.arange(len(weights), dtype=np.int32)[:, None] * reached.shape[1]
        for hits, changed, change in self._levels:
            true, seen = drawn.take(hits, 1).cumsum(1, np.int32), counted.take(hits, 1)
            if len(changed):
                corrections = _running(drawn.take(changed, 1) * change)
                seen += corrections.take(changed.searchsorted(hits, "right"), 1)
            precision = falling(true / np.maximum(seen, 1))
            steps = np.diff(reached.take(true + offsets), prepend=np.int8(0))
            total += (precision * steps).sum(1)
        return total / (len(RECALLS) * len(THRESHOLDS))


def _running(values: Ints) -> Ints:
    """Each row's sums of its first 0, 1, 2... values."""
    sums = np.zeros((len(values), values.shape[1] + 1), np.int32)
    np.cumsum(values, 1, np.int32, sums[:, 1:])
    return sums
