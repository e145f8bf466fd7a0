"""CVAT for images: one XML file for all of them."""

import math
from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from trteval.data.named.annotation import (
    ENCLOSED,
    NO_AREA,
    Annotation,
    LabelFormat,
    NamedBox,
    corners,
    enclosing,
    number,
    stated_size,
)
from trteval.data.paths import posix
from trteval.data.splits import split_of
from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.xml_file import read_xml

_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def _read(path: Path) -> list[Annotation]:
    root = read_xml(path, "CVAT annotation file", input_limits.LIST_BYTES)
    if root.find("track") is not None:
        raise InputError(f"{path}: CVAT for video is not read. Export as CVAT for images.")
    classes = [(name.text or "").strip() for name in root.iterfind("meta/*/labels/label/name")]
    return [_image(image, path, classes) for image in root.iterfind("image")]


def _image(image: Element, path: Path, classes: list[str]) -> Annotation:
    name, subset = image.get("name", ""), image.get("subset", "")
    where, boxes, repairs = f"{path}, image {name!r}", [], Counter[str]()
    if not name:
        raise InputError(f"{path}: an <image> has no name. Export it again.")
    for shape in image:
        if xyxy := _extent(shape, where):
            boxes.append(NamedBox(shape.get("label", "").strip(), xyxy))
            repairs[ENCLOSED] += shape.tag != "box" or bool(_turn(shape, where))
        else:
            repairs[NO_AREA] += 1
    size = stated_size(*(number(image.get(side, "0"), side, where) for side in ("width", "height")))
    own = path.parent / subset / f"{posix(name)}.xml"
    return Annotation(own, where, boxes, name, size, split_of([subset]), classes, repairs)


def _extent(shape: Element, where: str) -> list[float] | None:
    def values(*names: str) -> list[float]:
        return [number(shape.get(name), name, where) for name in names]

    if shape.tag == "polygon":
        pairs = (point.partition(",")[::2] for point in shape.get("points", "").split(";"))
        return enclosing([[number(text, "a point", where) for text in pair] for pair in pairs])
    if shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return [left, top, left + width, top + height]
    turn = _turn(shape, where)
    turning = np.abs([[math.cos(turn), math.sin(turn)], [math.sin(turn), math.cos(turn)]])
    if shape.tag == "ellipse":
        centre, reach = values("cx", "cy"), np.hypot(*(turning * values("rx", "ry")).T)
    elif shape.tag == "box":
        xyxy = corners([shape.get(corner) for corner in _CORNERS], _CORNERS, where)
        if not turn:
            return xyxy
        near, far = np.reshape(xyxy, (2, 2))
        centre, reach = (near + far) / 2, turning @ (far - near) / 2
    else:
        return None
    return enclosing([centre - reach, centre + reach])


def _turn(shape: Element, where: str) -> float:
    return math.radians(number(shape.get("rotation", "0"), "rotation", where))


CVAT = LabelFormat("cvat", "CVAT XML", ".xml", r"<annotations\b", _read, file_per_image=False)
