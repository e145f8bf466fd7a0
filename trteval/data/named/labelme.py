"""LabelMe: a JSON file for each image."""

import math
from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from trteval.data.named.annotation import (
    ENCLOSED,
    NO_AREA,
    Annotation,
    LabelFormat,
    NamedBox,
    enclosing,
    stated_size,
)
from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.json_files import read_json

_NO_AREA = ("point", "points", "line", "linestrip")


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: int | None = None
    image_height: int | None = None


def _read(path: Path) -> list[Annotation]:
    file, repairs = read_json(path, _File, "LabelMe file"), Counter[str]()
    objects: dict[tuple[str, object], list[tuple[float, float]]] = defaultdict(list)
    for position, shape in enumerate(file.shapes):
        points = shape.points
        if shape.shape_type in _NO_AREA:
            repairs[NO_AREA] += 1
            continue
        sound = all(abs(one) < input_limits.FARTHEST_PIXEL for point in points for one in point)
        if len(points) < 2 or not sound:
            raise InputError(f"{path}: shapes[{position}] has the points {points[:4]}. Redraw it.")
        if shape.shape_type == "circle":
            (x, y), radius = points[0], math.dist(*points[:2])
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        repairs[ENCLOSED] += shape.shape_type != "rectangle"
        # The polygons of one label and one group are the parts of one object.
        is_whole = shape.group_id is None or shape.shape_type == "rectangle"
        objects[shape.label.strip(), position if is_whole else str(shape.group_id)] += points
    boxes = [
        NamedBox("", enclosing(points), crowd=True)
        if name == "__ignore__"
        else NamedBox(name, enclosing(points))
        for (name, _), points in objects.items()
    ]
    size = stated_size(file.image_width, file.image_height)
    return [Annotation(path, str(path), boxes, file.image_path or "", size, repairs=repairs)]


LABELME = LabelFormat("labelme", "LabelMe JSON", ".json", r'"(shapes|imageData)"\s*:', _read)
