"""The mAP of the YOLOv3 code that YOLOv5 grew from: a label is claimed once, for all thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trteval.boxes import Bools, Detections, best_partners
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.curves import RECALLS, at_score, falling, running, trapezoids
from trteval.metrics.yolov5 import IOU_THRESHOLDS, Truth
from trteval.system.results import ClassRows, PerClass, Result

CONF = 0.1


@dataclass(frozen=True)
class Yolov3Class:
    name: str
    labels: int
    precision: float
    recall: float
    map50: float
    map: float


@dataclass(frozen=True, repr=False)
class Yolov3Metrics(Result):
    """Means over the classes that have labels. P and R are read at a score of 0.1."""

    precision: float
    recall: float
    map50: float
    map: float
    per_class: PerClass[Yolov3Class]


def yolov3_metrics(
    dataset: Dataset, results: CocoResults, truths: Sequence[Truth]
) -> Yolov3Metrics:
    pairs = zip(results.per_image(len(truths)), truths, strict=True)
    order, counts = results.by_score(), dataset.label_counts()
    correct = np.concatenate([_match(*pair) for pair in pairs])
    classes = np.flatnonzero(counts).tolist()
    table, class_id = np.zeros((len(classes), 4)), results.class_id[order]
    for row, wanted in zip(table, classes, strict=True):
        if not len(members := order[class_id == wanted]):
            continue
        recalls, precisions = running(correct[members].T, counts[wanted])
        ap = [
            trapezoids(
                np.interp(RECALLS, np.r_[0, r, min(r[-1] + 0.001, 1)], falling(np.r_[0, p, 0]))
            )
            for r, p in zip(recalls, precisions, strict=True)
        ]
        recall, precision = at_score(CONF, results.score[members], recalls[0], precisions[0])
        row[:] = precision, recall, ap[0], np.mean(ap)
    per_class = [
        Yolov3Class(dataset.categories[index].name, int(counts[index]), *row)
        for index, row in zip(classes, table.tolist(), strict=True)
    ]
    mean_precision, mean_recall, map50, map_ = table.mean(0).tolist()
    return Yolov3Metrics(mean_precision, mean_recall, map50, map_, ClassRows(per_class))


def _match(found: Detections, truth: Truth) -> Bools:
    correct = np.zeros((len(found), len(IOU_THRESHOLDS)), bool)
    classes = found.class_id, truth.class_id
    label, iou = best_partners(found.xyxy, truth.xyxy, classes, IOU_THRESHOLDS[0])
    near = np.argsort(-found.score, kind="stable")
    near = near[iou[near] > IOU_THRESHOLDS[0]]
    claims = near[np.unique(label[near], return_index=True)[1]]
    correct[claims] = iou[claims, None] > IOU_THRESHOLDS
    return correct
