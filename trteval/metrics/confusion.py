"""YOLOv5's confusion matrix, also counting the false detections that YOLOv5 omits."""

from collections.abc import Sequence

import numpy as np

from trteval.boxes import Detections, Ints, best_partners
from trteval.metrics.yolov5 import Truth, in_blocks

CONF, IOU = 0.25, 0.45


def confusion_matrix(found: Sequence[Detections], truths: Sequence[Truth], classes: int) -> Ints:
    """Rows are predicted classes and columns true ones; the last of each is the background."""
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    for detections, truth, (image, label_image) in in_blocks(found, truths):
        rows = np.flatnonzero(detections.score > CONF)
        confident = detections[rows]
        detection, label = pair_with_labels(confident, truth, (image[rows], label_image))
        true_class = np.full(len(confident), classes)
        true_class[detection] = truth.class_id[label]
        np.add.at(matrix, (confident.class_id, true_class), 1)
        np.add.at(matrix[classes], np.delete(truth.class_id, label), 1)
    return matrix


def pair_with_labels(
    detections: Detections, truth: Truth, images: tuple[Ints, Ints]
) -> tuple[Ints, Ints]:
    """Each detection keeps its best label, then each label its best detection, of any class."""
    label, best = best_partners(detections.xyxy, truth.xyxy, images, IOU)
    # One anchor gives the same box for several classes; YOLOv5 then takes the least confident.
    order = np.lexsort((detections.score, -best))
    order = order[best[order] > IOU]
    matched, first = np.unique(label[order], return_index=True)
    return order[first], matched
