"""Read one image's YOLO text file: a class and a normalised box or polygon on each line."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from trteval.boxes import xyxy_to_xywh
from trteval.data.dataset import Labels
from trteval.data.images.letterbox import Size
from trteval.data.repairs import SLACK, repair_boxes
from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.files import numbered_lines

T = TypeVar("T")
_MIXED = "label files that mix polygons and boxes (YOLOv5 misreads them, so its scores can differ)"


def read_labels(path: Path | None, size: Size, classes: int, repairs: Counter[str]) -> Labels:
    """Labels in pixels; none for a `path` of None. What had to be repaired goes into `repairs`."""
    rows = read_rows(path, input_limits.LABELS, lambda row: _label(row, classes)) if path else []
    if not rows:
        repairs[f"images with {'an empty' if path else 'no'} label file, taken as background"] += 1
        return Labels.none()
    table = np.array(rows)
    class_id, polygons = table[:, 0].astype(np.int32), int(table[:, 5].sum())
    repairs["polygons taken as their enclosing boxes"] += polygons
    repairs[_MIXED] += 0 < polygons < len(rows)
    xyxy, kept = repair_boxes(table[:, 1:5], class_id, (1, 1), repairs)
    return Labels.plain(xyxy_to_xywh(xyxy[kept] * (size * 2)), class_id[kept])


def read_rows(
    path: Path, most: input_limits.InputLimit, parse: Callable[[list[float]], T]
) -> list[T]:
    """Each line that is not blank, as numbers. `parse` raises ValueError with the fault."""
    rows = []
    for where, line in numbered_lines(path, most):
        try:
            rows.append(parse(_numbers(line)))
        except ValueError as error:
            raise InputError(f"{where}: {error}.") from None
    return rows


def _numbers(line: str) -> list[float]:
    try:
        return [float(field) for field in line.split()]
    except ValueError:
        raise ValueError(
            f"expected numbers separated by spaces, with a point for decimals: {line[:80]!r}"
        ) from None


def _label(row: list[float], classes: int) -> tuple[float, ...]:
    """Its class, its normalised corners, and whether it was a polygon."""
    class_id, *values = row
    if len(values) == 5:
        raise ValueError("six columns make a prediction; labels have no confidence column")
    if len(values) > 6 and len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}:
        raise ValueError("this is a box with keypoints, and trteval scores boxes only")
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError(
            f"expected a class and then a box (4 numbers) or a polygon (3 or more pairs), "
            f"but found {len(values)} numbers after the class"
        )
    if not (class_id.is_integer() and 0 <= class_id < classes):
        raise ValueError(
            f"class {class_id:g} is not among the dataset's names, 0 to {classes - 1}; "
            "correct the line or the names"
        )
    if not all(math.isfinite(value) and -SLACK <= value <= 1 + SLACK for value in values):
        shown = " ".join(f"{value:g}" for value in values[:4])
        raise ValueError(
            f"coordinates must lie between 0 and 1, but are {shown}; "
            "divide pixels by the image's width and height"
        )
    if len(values) > 4:
        xs, ys = values[::2], values[1::2]
        return class_id, min(xs), min(ys), max(xs), max(ys), True
    x, y, width, height = values
    return class_id, x - width / 2, y - height / 2, x + width / 2, y + height / 2, False
