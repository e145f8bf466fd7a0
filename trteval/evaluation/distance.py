"""How far apart two sets of a detector's raw outputs are."""

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from trteval.boxes import Detections, Floats, pairwise_iou
from trteval.model.detector import Detector
from trteval.model.head_layout import Selected, layout_of
from trteval.quantization.harm import LEAST_SIDE, Reference

Outputs: TypeAlias = list[Floats | Selected]  # decoded, for each image

_SAME_OBJECT_IOU = 0.3
_FEWEST_FOR_A_MEDIAN = 3
# Three grids share a table's rows as 16 to 4 to 1, in either order. A fault may touch only one.
_GRID_ENDS = np.array([1, 5, 16, 20]) / 21
_LEAST_SCORE = 1e-5
_FP16_NOISE = {"box": 0.005, "logit": 0.03}  # what layers in FP16 may add to INT8's own noise


def distance(detector: Detector, one: Outputs, other: Outputs) -> float | None:
    """The root mean square change in scores, and in boxes against their size, where either side
    sees something. None if neither does."""
    sides = [_harm(detector, first, second) for first, second in ((one, other), (other, one))]
    found = [harm for harm in sides if harm is not None]
    return math.sqrt(max(found)) if found else None


def noise_ratio(detector: Detector, exact: Outputs, expected: Outputs, actual: Outputs) -> float:
    """Say how many times as far `actual` is from `exact` as `expected` is, where that is most.

    It goes by all anchors, so that chance averages out: by each column of each grid, in the median
    image. It takes the error's change from one anchor to the next, since sound arithmetic can shift
    a whole region alike.
    """
    head, columns = layout_of(detector).steady_part()

    def rows(table: Floats | Selected) -> Floats:
        steady = np.asarray(table, np.float32)[:, columns]
        return np.asarray((steady.T if head.transposed else steady)[:, head.scored_columns])

    ratios = []
    for tables in zip(exact, expected, actual, strict=True):
        centre, graph, engine = map(rows, tables)
        sides = np.tile(np.maximum(centre[:, 2:4], LEAST_SIDE), 2)
        starts = np.unique(np.r_[0, _GRID_ENDS * len(centre)].astype(int))
        errors = (_in_units(one, sides) - _in_units(centre, sides) for one in (graph, engine))
        own, found = (np.diff(one, axis=0, prepend=one[:1]) for one in errors)
        allowed = np.square(own)
        allowed[:, :4] += _FP16_NOISE["box"] ** 2 + np.square(centre[:, :4] / sides / 2048)
        allowed[:, 4:] += _FP16_NOISE["logit"] ** 2
        ratios.append(np.add.reduceat(np.square(found), starts) / np.add.reduceat(allowed, starts))
    return math.sqrt(np.median(ratios, 0).max())


def _in_units(rows: Floats, sides: Floats) -> Floats:
    """Give boxes against their size, and scores as logits, in which noise is about even."""
    scores = rows[:, 4:].clip(_LEAST_SCORE, 0.99)
    return np.hstack([rows[:, :4] / sides, np.log(scores / (1 - scores))])


def _harm(detector: Detector, expected: Outputs, actual: Outputs) -> float | None:
    if isinstance(expected[0], Selected):
        pairs = zip(expected, actual, strict=True)
        found = [
            (a.detections, b.detections)
            for a, b in pairs
            if isinstance(a, Selected) and isinstance(b, Selected)
        ]
        return _harm_after_nms(found)
    head, columns = layout_of(detector).steady_part()
    before, tables = (
        (np.asarray(t, np.float32)[None, :, columns] for t in side) for side in (expected, actual)
    )
    reference = Reference(head, before)
    return reference.harm(tables) if reference.mass else None


def _harm_after_nms(pairs: list[tuple[Detections, Detections]]) -> float | None:
    """Rounding can change which box of an object NMS keeps, and whether a weak one is kept at all.

    So this is the larger of the median change, and the mean score that no nearby box makes up for.
    """
    if not any(len(expected) for expected, _ in pairs):
        return None
    weakest = min(side.score.min(initial=1) for pair in pairs for side in pair)
    changes, missing = [], []
    for expected, actual in pairs:
        near = pairwise_iou(expected.xyxy, actual.xyxy) >= _SAME_OBJECT_IOU
        at_its_cap = len(actual) >= len(expected)
        floor = actual.score.min(initial=1) if at_its_cap else weakest
        made_up = np.where(near, actual.score, 0).max(1, initial=floor)
        missing.append(np.square(np.maximum(expected.score - made_up, 0)))
        changes.append(_nearest_errors(expected, actual)[near.any(1)])
    change = np.concatenate(changes)
    typical = np.median(change) if len(change) >= _FEWEST_FOR_A_MEDIAN else 0
    return float(max(typical, np.concatenate(missing).mean()))


def _nearest_errors(expected: Detections, actual: Detections) -> Floats:
    """For each expected detection, its squared difference from the most similar actual one."""
    sides = np.tile(np.maximum(expected.xyxy[:, 2:] - expected.xyxy[:, :2], LEAST_SIDE), 2)
    moved = np.square((expected.xyxy[:, None] - actual.xyxy) / sides[:, None]).sum(2)
    errors = moved + np.square(expected.score[:, None] - actual.score)
    errors[expected.class_id[:, None] != actual.class_id] = 1
    return np.asarray(errors.min(1, initial=1))


def in_halves(one: Floats | Selected) -> Floats | Selected:
    """With the coordinates that FP16 can hold."""
    if not isinstance(one, Selected):
        return one.astype(np.float16)
    xyxy = one.detections.xyxy.astype(np.float16).astype(np.float32)
    return one._replace(detections=replace(one.detections, xyxy=xyxy))


def are_finite(outputs: Outputs) -> bool:
    return all(
        not one.nonfinite if isinstance(one, Selected) else np.isfinite(one).all()
        for one in outputs
    )
