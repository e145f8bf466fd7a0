"""Detections and box arithmetic. Boxes are in pixels, one to a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trteval.system.grouping import Ints as Ints
from trteval.system.grouping import pairs_in_groups, run_starts

Floats: TypeAlias = NDArray[np.floating[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Pixels: TypeAlias = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Detections:
    """The scored boxes of one image: `xyxy` (N, 4), `score` (N,) and `class_id` (N,)."""

    xyxy: Floats
    score: Floats
    class_id: Ints

    def __post_init__(self) -> None:
        count = len(self.score)
        expected = ((count, 4), (count,), (count,))
        actual = (self.xyxy.shape, self.score.shape, self.class_id.shape)
        if actual != expected:
            raise ValueError(f"xyxy, score and class_id must have shapes {expected}, not {actual}")

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, index: slice | Ints | Bools) -> Detections:
        return Detections(self.xyxy[index], self.score[index], self.class_id[index])

    @classmethod
    def empty(cls) -> Detections:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        parts = parts or [cls.empty()]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.class_id for part in parts]),
        )


def centres_to_xyxy(cxcywh: Floats) -> Floats:
    """Centre, width and height to corners, in the input's own float type."""
    xyxy = np.empty((len(cxcywh), 4), cxcywh.dtype)
    for axis in (0, 1):  # column by column, since NumPy is slow on short rows
        centre, half = cxcywh[:, axis], cxcywh[:, axis + 2] / 2
        xyxy[:, axis], xyxy[:, axis + 2] = centre - half, centre + half
    return xyxy


def xywh_to_xyxy(xywh: Floats) -> Floats:
    """COCO's left, top, width and height to corners."""
    xyxy = xywh.copy()
    for axis in (0, 1):
        xyxy[:, axis + 2] += xywh[:, axis]
    return xyxy


def xyxy_to_xywh(xyxy: Floats) -> Floats:
    """Corners to COCO's left, top, width and height."""
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], axis=1)


def pairwise_iou(a: Floats, b: Floats) -> Floats:
    """The float64 IoU, (N, M), of corner boxes (N, 4) and (M, 4). Two empty boxes give 0."""
    return _iou(_corners(a)[:, :, None], _corners(b)[:, None, :])


def best_partners(
    a: Floats, b: Floats, groups: tuple[Ints, Ints] | None = None
) -> tuple[Ints, Floats]:
    """For each box of `a`, the first of highest IoU in `b`, and that IoU; 0 where there is none.

    With `groups`, those of `a` and of `b`, only boxes of one group are partners.
    """
    partner, best = np.zeros(len(a), np.intp), np.zeros(len(a))
    ours, theirs = _corners(a), _corners(b)
    for row, other in pairs_in_groups(*groups or (np.zeros(len(a), int), np.zeros(len(b), int))):
        iou = _iou(ours.take(row, 1), theirs.take(other, 1))
        starts = run_starts(row)
        best[row[starts]] = np.maximum.reduceat(iou, starts)
        top = np.flatnonzero((iou == best[row]) & (iou > 0))
        top = top[run_starts(row[top])]
        partner[row[top]] = other[top]
    return partner, best


def close_pairs(
    a: Floats, b: Floats, groups: tuple[Ints, Ints], least_iou: float
) -> tuple[Ints, Ints, Floats]:
    """Every pair of one group with at least that IoU: its rows in `a` and `b`, and the IoU."""
    ours, theirs, parts = _corners(a), _corners(b), []
    for row, other in pairs_in_groups(*groups):
        close = (iou := _iou(ours.take(row, 1), theirs.take(other, 1))) >= least_iou
        parts.append((row[close], other[close], iou[close]))
    row, other, iou = map(np.concatenate, zip(*parts, strict=True))
    return row, other, iou


def _corners(xyxy: Floats) -> Floats:
    return np.ascontiguousarray(xyxy.T, np.float64)


def _iou(a: Floats, b: Floats) -> Floats:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a, b
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    height = np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    overlap = width * height
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - overlap
    iou: Floats = np.divide(overlap, union, out=np.zeros_like(overlap), where=union > 0)
    return iou
