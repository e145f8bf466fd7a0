"""Why the two mAPs differ: a walk from `yolov5` to `coco` that changes one rule at a time.

Every figure is computed here, the first and the last too. None is copied from either protocol.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from trteval.boxes import Detections, Floats, Ints
from trteval.data.dataset import Dataset, Labels
from trteval.data.images.letterbox import Letterbox
from trteval.data.predictions.results import CocoResults
from trteval.metrics import matching, yolov5
from trteval.metrics.curves import RECALLS, as_line, as_steps, running, trapezoids
from trteval.metrics.matching import IGNORED, TRUE, UNMATCHED
from trteval.system.grouping import best_first

RULES = {
    "label rescaling": "Labels stay as annotated, and do not go through the letterbox and back",
    "rounding": "Boxes are rounded to 3 decimals and scores to 5, as in predictions.json",
    "crowds": "A false detection inside a crowd region is ignored",
    "matching": "A detection whose best label is taken may have the next best",
    "detection cap": "Only the best 100 of each class in each image count",
    "end of the curve": "Precision is 0 past the last recall, with no straight line to recall 1",
    "sampling": "The mean of steps at 101 recalls, in place of trapezoids",
}


@dataclass(frozen=True)
class GapStep:
    """`map` is the figure once this rule and those before it have changed."""

    rule: str
    map: float
    change: float


@dataclass(frozen=True)
class Gap:
    """The steps' changes add up to `coco` less `yolov5`."""

    yolov5: float
    coco: float
    steps: list[GapStep]


@dataclass(frozen=True, eq=False)
class _Outcomes:
    """Detections by class and then best first, with their outcome at each threshold."""

    class_id: Ints
    outcome: Ints

    def mean(self, labels: Ints, area: Callable[[Floats, Floats], float]) -> float:
        edges, areas = self.class_id.searchsorted(np.arange(len(labels) + 1)), []
        for class_id in np.flatnonzero(labels):
            for outcome in self.outcome[edges[class_id] : edges[class_id + 1]].T:
                true = outcome[outcome != IGNORED] == TRUE
                areas.append(area(*running(true, labels[class_id])) if len(true) else 0)
        return float(np.mean(areas))


def explain_gap(
    dataset: Dataset,
    detections: Sequence[Detections],
    results: CocoResults,
    letterboxes: Sequence[Letterbox | None],
) -> Gap:
    labels, samples = dataset.label_counts(), dataset.samples
    rounded, nowhere = results.per_image(len(samples)), [None] * len(samples)

    def as_yolov5(
        found: Sequence[Detections], through: Sequence[Letterbox | None], crowds: bool = False
    ) -> _Outcomes:
        parts = []
        truths = yolov5.Truth.of_each(dataset, through)
        for one, sample, truth in zip(found, samples, truths, strict=True):
            true = yolov5.match(one, truth)
            false = _in_crowds(one, sample.labels) if crowds else UNMATCHED
            parts.append(np.where(true, TRUE, false).astype(np.int8))
        joined = Detections.concatenate(found)
        order = best_first(joined.score, joined.class_id)
        return _Outcomes(joined.class_id[order], np.concatenate(parts)[order])

    def as_coco(cap: int | None) -> _Outcomes:
        matches = matching.match(dataset, results, cap)
        outcome = np.full((len(matches.image), len(matching.THRESHOLDS)), UNMATCHED, np.int8)
        outcome[matches.events] = matches.outcome[:, 0]
        return _Outcomes(matches.class_id, outcome)

    def line(recall: Floats, precision: Floats, to_the_corner: bool = True) -> float:
        return trapezoids(as_line(RECALLS, recall, precision, to_the_corner))

    capped = as_coco(100)
    figures = [
        as_yolov5(detections, letterboxes).mean(labels, line),
        as_yolov5(detections, nowhere).mean(labels, line),
        as_yolov5(rounded, nowhere).mean(labels, line),
        as_yolov5(rounded, nowhere, crowds=True).mean(labels, line),
        as_coco(None).mean(labels, line),
        capped.mean(labels, line),
        capped.mean(labels, partial(line, to_the_corner=False)),
        capped.mean(labels, lambda *curve: float(as_steps(*curve).mean())),
    ]
    steps = map(GapStep, RULES, figures[1:], np.diff(figures).tolist())
    return Gap(figures[0], figures[-1], list(steps))


def _in_crowds(found: Detections, labels: Labels) -> Ints:
    """IGNORED at each threshold that a detection's share inside a crowd of its class reaches."""
    share, area = np.zeros(len(found)), (found.xyxy[:, 2:] - found.xyxy[:, :2]).prod(1)
    crowds = labels[labels.crowd]
    for box, class_id in zip(crowds.xyxy, crowds.class_id, strict=True):
        sides = np.minimum(found.xyxy[:, 2:], box[2:]) - np.maximum(found.xyxy[:, :2], box[:2])
        inside = np.maximum(sides, 0).prod(1) * (found.class_id == class_id)
        share = np.maximum(share, inside / np.where(inside, area, 1))
    return np.where(share[:, None] >= matching.THRESHOLDS, IGNORED, UNMATCHED)
