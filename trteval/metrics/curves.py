"""The arithmetic of precision-recall curves. Detections are best first, along the last axis."""

import numpy as np

from trteval.boxes import Bools, Floats

RECALLS = np.linspace(0, 1, 101)


def running(true: Bools, labels: int) -> tuple[Floats, Floats]:
    """Recall and precision after each detection."""
    hits = true.cumsum(-1)
    return hits / labels, hits / np.arange(1, hits.shape[-1] + 1)


def corners(true: Bools, labels: int) -> tuple[Floats, Floats]:
    """`running` for one row, at only the ends of each stretch of equal recall."""
    is_end = true.copy()
    is_end[:-1] |= true[1:]
    is_end[[0, -1]] = True
    ends = np.flatnonzero(is_end)
    hits = true[ends].cumsum()
    return hits / labels, hits / (ends + 1)


def falling(precision: Floats) -> Floats:
    """The precision envelope: each precision raised to the best that follows it."""
    return np.maximum.accumulate(precision[..., ::-1], -1)[..., ::-1]


def at_score(
    at: Floats | float, score: Floats, recall: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Interpolated. Above the best score, recall is 0 and precision 1."""
    return (
        np.asarray(np.interp(-at, -score, recall, left=0)),
        np.asarray(np.interp(-at, -score, precision, left=1)),
    )


def as_line(at: Floats, recall: Floats, precision: Floats, to_the_corner: bool = True) -> Floats:
    """YOLOv5's curve: straight pieces from (0, 1) on, and a last one down to (1, 0)."""
    last_recall, last_precision = ([1], [0]) if to_the_corner else ([], [])
    recall = np.concatenate([[0], recall, last_recall])
    precision = np.concatenate([[1], falling(precision), last_precision])
    return np.asarray(np.interp(at, recall, precision, right=0))


def as_steps(recall: Floats, precision: Floats) -> Floats:
    """COCO's curve at `RECALLS`: the best precision that reaches each, or 0."""
    return np.append(falling(precision), 0)[recall.searchsorted(RECALLS)]


def trapezoids(sampled: Floats) -> float:
    """The area under a curve that was sampled at `RECALLS`."""
    return float((sampled[1:] + sampled[:-1]).mean() / 2)
