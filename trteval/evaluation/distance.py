"""How far apart two sets of a detector's raw outputs are."""

import math
from typing import TypeAlias

import numpy as np

from trteval.boxes import Detections, Floats
from trteval.model.detector import Detector
from trteval.model.head_layout import Selected
from trteval.quantization.harm import LEAST_SIDE, Reference

Outputs: TypeAlias = list[Floats | Selected]  # decoded, for each image

_KEPT_SHARE = 0.8


def distance(detector: Detector, one: Outputs, other: Outputs) -> float | None:
    """The root mean square change in scores, and in boxes against their size, where either side
    sees something. None if neither does."""
    sides = [_harm(detector, first, second) for first, second in ((one, other), (other, one))]
    found = [harm for harm in sides if harm is not None]
    return math.sqrt(max(found)) if found else None


def _harm(detector: Detector, expected: Outputs, actual: Outputs) -> float | None:
    if detector.head.graph_nms:
        pairs = zip(expected, actual, strict=True)
        found = [
            (a.detections, b.detections)
            for a, b in pairs
            if isinstance(a, Selected) and isinstance(b, Selected)
        ]
        errors = np.sort(np.concatenate([_nearest_errors(*pair) for pair in found]))
        # Rounding can change which box the graph's NMS keeps, so the worst are left out.
        return float(errors[: math.ceil(_KEPT_SHARE * len(errors))].mean()) if len(errors) else None
    reference = Reference(
        detector.head, (np.asarray(table, np.float32)[None] for table in expected)
    )
    tables = (np.asarray(table, np.float32)[None] for table in actual)
    return reference.harm(tables) if reference.mass else None


def _nearest_errors(expected: Detections, actual: Detections) -> Floats:
    """For each expected detection, its squared difference from the most similar actual one."""
    sides = np.tile(np.maximum(expected.xyxy[:, 2:] - expected.xyxy[:, :2], LEAST_SIDE), 2)
    moved = np.square((expected.xyxy[:, None] - actual.xyxy) / sides[:, None]).sum(2)
    errors = moved + np.square(expected.score[:, None] - actual.score)
    errors[expected.class_id[:, None] != actual.class_id] = 1
    return np.asarray(errors.min(1, initial=1))


def are_finite(outputs: Outputs) -> bool:
    return all(
        not one.nonfinite if isinstance(one, Selected) else np.isfinite(one).all()
        for one in outputs
    )
