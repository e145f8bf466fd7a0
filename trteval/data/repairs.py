"""The repairs that YOLO and VOC labels share."""

from collections import Counter

import numpy as np

from trteval.boxes import Floats, Ints

SLACK = 0.1  # of the image's side: a label further outside than this is in the wrong unit
_ROUNDING = 1e-4  # a corner this far out comes from the file's decimals, and is not worth a count
_DIFFERS = "so its scores can differ"


def repair_boxes(
    xyxy: Floats, class_id: Ints, bounds: tuple[int, int], repairs: Counter[str]
) -> tuple[Floats, list[int]]:
    """The boxes clipped to (width, height), and the rows that are neither empty nor repeated."""
    sides = np.array(bounds * 2)
    clipped = xyxy.clip(0, sides)
    solid = np.flatnonzero((clipped[:, 2:] > clipped[:, :2]).all(1))
    first: dict[tuple[float, ...], int] = {}
    for row, box in zip(
        solid.tolist(), np.column_stack([clipped, class_id])[solid].tolist(), strict=True
    ):
        first.setdefault(tuple(box), row)
    rows = list(first.values())
    moved = int((np.abs(clipped - xyxy) > _ROUNDING * sides).any(1)[rows].sum())
    repairs[f"boxes of no size dropped (YOLOv5 counts them, {_DIFFERS})"] += len(xyxy) - len(solid)
    repairs["repeated boxes dropped"] += len(solid) - len(rows)
    repairs[f"boxes clipped to the image (YOLOv5 may skip such images, {_DIFFERS})"] += moved
    return clipped, rows
