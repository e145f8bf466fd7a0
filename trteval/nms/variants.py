"""The NMS methods that change boxes or scores, or drop isolated boxes. docs/nms.md defines them."""

from collections.abc import Iterator

import numpy as np

from trteval.boxes import Bools, Detections, Floats, Ints
from trteval.settings.nms import NmsSettings

_SIGMA = np.float32(0.5)


def merge(kept: Detections, candidates: Detections, settings: NmsSettings) -> Detections:
    xyxy = kept.xyxy.copy()
    for row, (rivals, near) in enumerate(_overlaps(kept, candidates, settings)):
        if near.any():  # a box of no size does not even overlap itself
            weights = rivals.score[near].astype(np.float64)
            xyxy[row] = (rivals.xyxy[near] * weights[:, None]).sum(0) / weights.sum()
    return Detections(xyxy, kept.score, kept.class_id)


def with_support(kept: Detections, candidates: Detections, settings: NmsSettings) -> Detections:
    """The kept boxes that another candidate overlaps. Each also overlaps itself, hence > 1."""
    overlaps = [near.sum() for _, near in _overlaps(kept, candidates, settings)]
    return kept[np.array(overlaps) > 1]


def soft(candidates: Detections, settings: NmsSettings) -> Detections:
    """`candidates` are in the order in which equal scores are taken."""
    score, conf = candidates.score.copy(), np.float32(settings.conf)
    groups = _groups(candidates, settings)
    rows: list[int] = []
    scores = []
    while len(rows) < settings.max_det and len(score) and score[best := int(score.argmax())] > conf:
        rows.append(best)
        scores.append(score[best])
        members, rivals = groups[int(candidates.class_id[best])]
        iou = np.nan_to_num(contract_iou(candidates.xyxy[best], rivals.xyxy))
        score[members] *= np.exp(-(iou * iou) / _SIGMA)
        score[best] = 0
    kept = candidates[np.array(rows, np.intp)]
    return Detections(kept.xyxy, np.array(scores, np.float32), kept.class_id)


def _overlaps(
    kept: Detections, candidates: Detections, settings: NmsSettings
) -> Iterator[tuple[Detections, Bools]]:
    groups = _groups(candidates, settings)
    for box, class_id in zip(kept.xyxy, kept.class_id.tolist(), strict=True):
        rivals = groups[class_id][1]
        yield rivals, contract_iou(box, rivals.xyxy) > np.float32(settings.iou)


def _groups(candidates: Detections, settings: NmsSettings) -> dict[int, tuple[Ints, Detections]]:
    """For each class, the candidates that compete with it, and their rows."""
    classes = np.unique(candidates.class_id).tolist()
    if settings.class_agnostic:
        return dict.fromkeys(classes, (np.arange(len(candidates)), candidates))
    rows = {class_id: np.flatnonzero(candidates.class_id == class_id) for class_id in classes}
    return {class_id: (members, candidates[members]) for class_id, members in rows.items()}


def contract_iou(box: Floats, others: Floats) -> Floats:
    """In the contract's float32 arithmetic."""
    x1, y1, x2, y2 = others.T
    width = np.maximum(np.minimum(box[2], x2) - np.maximum(box[0], x1), 0)
    overlap = width * np.maximum(np.minimum(box[3], y2) - np.maximum(box[1], y1), 0)
    areas = (box[2] - box[0]) * (box[3] - box[1]) + (x2 - x1) * (y2 - y1)
    return np.asarray(overlap / (areas - overlap))
