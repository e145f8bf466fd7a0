"""The mAP that YOLOv5 v7.0 prints: its own matcher, and trapezoids under a 101-point curve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trteval.boxes import Bools, Detections, Floats, Ints, best_partners
from trteval.data.dataset import Dataset
from trteval.data.images.letterbox import Letterbox, round_trip
from trteval.metrics.curves import RECALLS, as_line, at_score, corners, running, trapezoids
from trteval.system.grouping import best_first, rows_of_groups, slices_of
from trteval.system.results import ClassRows, PerClass, Result

IOU_THRESHOLDS = np.arange(50, 100, 5) / 100
CURVE_AXIS = np.linspace(0, 1, 1000)
_SMOOTHING = 101
_BLOCK = 256


class Truth(NamedTuple):
    """One image's labels as this protocol sees them: corners, with crowds left out."""

    xyxy: Floats
    class_id: Ints

    @classmethod
    def of_each(cls, dataset: Dataset, fits: Sequence[Letterbox | None] = ()) -> list["Truth"]:
        """With their images' letterboxes, the labels go through those and back."""
        labels, image = dataset.joined_labels()
        xyxy, class_id = labels.xyxy[~labels.crowd], labels.class_id[~labels.crowd]
        counts = np.bincount(image[~labels.crowd], minlength=len(dataset.samples)).tolist()
        if known := list(filter(None, fits)):
            xyxy = round_trip(xyxy, known, counts)
        return [cls(xyxy[rows], class_id[rows]) for rows in slices_of(counts)]


@dataclass(frozen=True)
class Yolov5Class:
    name: str
    labels: int
    precision: float
    recall: float
    f1: float
    map50: float
    map: float


@dataclass(frozen=True, repr=False)
class Yolov5Metrics(Result):
    """Means over the classes that have labels. P, R and F1 are read at the score `conf`."""

    precision: float
    recall: float
    f1: float
    map50: float
    map: float
    fitness: float
    conf: float
    per_class: PerClass[Yolov5Class]


@dataclass(frozen=True, eq=False)
class Curves:
    """A row for each class that has labels. All but `ap` are sampled on `CURVE_AXIS`."""

    class_id: Ints
    labels: Ints
    ap: Floats  # by IoU threshold
    precision: Floats  # by score, at IoU 0.5
    recall: Floats
    precision_by_recall: Floats

    @property
    def f1(self) -> Floats:
        total = self.precision + self.recall
        f1: Floats = 2 * self.precision * self.recall / np.where(total > 0, total, 1)
        return f1

    @property
    def peak(self) -> int:
        """The sample at which the smoothed class mean of F1 is highest."""
        padded = np.pad(self.f1.mean(0), _SMOOTHING // 2, mode="edge")
        return int(np.convolve(padded, np.full(_SMOOTHING, 1 / _SMOOTHING), "valid").argmax())


def match(detections: Detections, truth: Truth) -> Bools:
    """Which detections are true, (N, 10), at each IoU threshold."""
    correct = np.zeros((len(detections), len(IOU_THRESHOLDS)), bool)
    # A detection's best label is the same at every threshold that it reaches.
    classes = detections.class_id, truth.class_id
    label, best = best_partners(detections.xyxy, truth.xyxy, classes, IOU_THRESHOLDS[0])
    near = np.flatnonzero(best >= IOU_THRESHOLDS[0])
    by_score = near[best_first(detections.score[near], label[near])]
    # Of those that chose a label, the best that reaches a threshold takes it there.
    reached = IOU_THRESHOLDS.searchsorted(best[by_score], "right")
    floor = label[by_score] * len(IOU_THRESHOLDS)
    taken = np.r_[0, np.maximum.accumulate(floor + reached)[:-1]] - floor
    level = np.arange(len(IOU_THRESHOLDS))
    correct[by_score] = (taken[:, None] <= level) & (level < reached[:, None])
    return correct


def match_all(found: Sequence[Detections], truths: Sequence[Truth], classes: int) -> Bools:
    """`match` for many images, in which each class of each image is a class of its own."""
    return np.concatenate(
        [
            match(
                replace(joined, class_id=image * classes + joined.class_id),
                truth._replace(class_id=label_image * classes + truth.class_id),
            )
            for joined, truth, (image, label_image) in in_blocks(found, truths)
        ]
    )


def in_blocks(
    found: Sequence[Detections], truths: Sequence[Truth]
) -> Iterator[tuple[Detections, Truth, tuple[Ints, Ints]]]:
    """Many images joined at a time, with the image of each detection and of each label."""
    for start in range(0, len(found), _BLOCK):
        some, labels = found[start : start + _BLOCK], truths[start : start + _BLOCK]
        image, label_image = (
            np.repeat(np.arange(len(side)), [len(one.class_id) for one in side])
            for side in (some, labels)
        )
        truth = Truth(*map(np.concatenate, zip(*labels, strict=True)))
        yield Detections.concatenate(some), truth, (image, label_image)


def accumulate(correct: Bools, score: Floats, class_id: Ints, label_counts: Ints) -> Curves:
    """Turn a whole dataset's matches into curves. Equal scores keep their order."""
    classes = np.flatnonzero(label_counts)
    ap = np.zeros((len(classes), len(IOU_THRESHOLDS)))
    precision, recall, by_recall = np.zeros((3, len(classes), len(CURVE_AXIS)))
    of_class = rows_of_groups(class_id, len(label_counts))
    for row, wanted in enumerate(classes):
        if not len(members := of_class[wanted]):
            continue
        members = members[best_first(score[members])]
        true, labels = np.ascontiguousarray(correct.take(members, 0).T), label_counts[wanted]
        recall[row], precision[row] = at_score(
            CURVE_AXIS, score[members], *running(true[0], labels)
        )
        outlines = [corners(one, labels) for one in true]
        by_recall[row] = as_line(CURVE_AXIS, *outlines[0])
        ap[row] = [trapezoids(as_line(RECALLS, *outline)) for outline in outlines]
    return Curves(classes, label_counts[classes], ap, precision, recall, by_recall)


def summarise(curves: Curves, names: Sequence[str]) -> Yolov5Metrics:
    peak = curves.peak
    at_peak = [curve[:, peak] for curve in (curves.precision, curves.recall, curves.f1)]
    table = np.column_stack([*at_peak, curves.ap[:, 0], curves.ap.mean(1)])
    precision, recall, f1, map50, map_ = table.mean(0).tolist()
    rows = zip(curves.class_id.tolist(), curves.labels.tolist(), table.tolist(), strict=True)
    return Yolov5Metrics(
        precision=precision,
        recall=recall,
        f1=f1,
        map50=map50,
        map=map_,
        fitness=0.1 * map50 + 0.9 * map_,
        conf=float(CURVE_AXIS[peak]),
        per_class=ClassRows(Yolov5Class(names[index], labels, *row) for index, labels, row in rows),
    )
