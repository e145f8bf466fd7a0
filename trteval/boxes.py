"""Detections and box arithmetic. Boxes are in pixels, one to a row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trteval.system.grouping import Ints as Ints
from trteval.system.grouping import pairs_in_ranges, slices_of, stable_order

Floats: TypeAlias = NDArray[np.floating[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Pixels: TypeAlias = NDArray[np.uint8]
ROWS_IN_CACHE = 1 << 13  # long arrays of boxes are quicker to work on in such parts
_COLUMN_BITS = 16  # boxes beyond that many pixels are all compared with each other
_ANY_OVERLAP = 1e-100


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

    def split(self, counts: Iterable[int]) -> list[Detections]:
        """Those of each image, which has so many."""
        return [self[rows] for rows in slices_of(counts)]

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
    return _with_corner(np.add, xywh)


def xyxy_to_xywh(xyxy: Floats) -> Floats:
    """Corners to COCO's left, top, width and height."""
    return _with_corner(np.subtract, xyxy)


def _with_corner(operation: np.ufunc, boxes: Floats) -> Floats:
    result = np.empty(boxes.shape, boxes.dtype)
    for start in range(0, len(boxes), ROWS_IN_CACHE):
        some = result[start : start + ROWS_IN_CACHE]
        some[:] = boxes[start : start + ROWS_IN_CACHE]
        for axis in (0, 1):
            operation(some[:, axis + 2], some[:, axis], out=some[:, axis + 2])
    return result


def pairwise_iou(a: Floats, b: Floats) -> Floats:
    """The float64 IoU, (N, M), of corner boxes (N, 4) and (M, 4). Two empty boxes give 0."""
    return _iou(_corners(a)[:, :, None], _corners(b)[:, None, :])


def paired_iou(a: Floats, b: Floats) -> Floats:
    """The same, of each box of `a` with that in the same row of `b`."""
    return _iou(_corners(a), _corners(b))


def nearby_pairs(
    left: Floats, b: Floats, groups: tuple[Ints, Ints], least_iou: float
) -> Iterator[tuple[Ints, Ints]]:
    """Rows of the boxes that start at `left`, and of `b`, that might have that IoU.

    They come in the order of `b`, a bounded number at a time. A box is at most 1 / IoU times as
    wide as its partner, so it cannot start far from it. At an IoU of up to a half, that holds too
    for a box of which so much lies inside the other.
    """

    def place(group: Ints, x: Floats) -> Ints:
        column: Ints = np.fmin(np.fmax(x, 0), 2**_COLUMN_BITS - 1).astype(np.int64)
        column += np.left_shift(group, _COLUMN_BITS, dtype=np.int64)
        return column

    x1, x2 = b[:, 0].astype(np.float64), b[:, 2].astype(np.float64)
    reach = (x2 - x1) * (1.001 / max(least_iou, _ANY_OVERLAP) - 1)  # the slack covers rounding
    ends = place(groups[1], np.fmin(x1 - reach, x1)), place(groups[1], np.fmax(x1, x2))
    return pairs_in_ranges(place(groups[0], left), *ends)


def best_partners(
    a: Floats, b: Floats, groups: tuple[Ints, Ints], least_iou: float = _ANY_OVERLAP
) -> tuple[Ints, Floats]:
    """For each box of `a`, the first of highest IoU in its group of `b`, and that IoU.

    Both are 0 where none has `least_iou`.
    """
    partner, best = np.zeros(len(a), np.intp), np.zeros(len(a))
    for row, other, iou in _close(a, b, groups, least_iou):
        is_better = iou > best[row]
        np.maximum.at(best, row, iou)
        top = np.flatnonzero(is_better & (iou == best[row]))
        partner[row[top]] = len(b)
        np.minimum.at(partner, row[top], other[top])
    return partner, best


def close_pairs(
    a: Floats, b: Floats, groups: tuple[Ints, Ints], least_iou: float
) -> tuple[Ints, Ints, Floats]:
    """Every pair of one group with at least that IoU: its rows in `a` and `b`, and the IoU."""
    row, other, iou = map(np.concatenate, zip(*_close(a, b, groups, least_iou), strict=True))
    order = stable_order(row)
    return row[order], other[order], iou[order]


def _close(
    a: Floats, b: Floats, groups: tuple[Ints, Ints], least_iou: float
) -> Iterator[tuple[Ints, Ints, Floats]]:
    for row, other in nearby_pairs(a[:, 0], b, groups, least_iou):
        iou = paired_iou(a.take(row, 0), b.take(other, 0))
        close = np.flatnonzero(iou >= least_iou)
        yield row[close], other[close], iou[close]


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
