"""Read one Pascal VOC annotation file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.files import read_bytes

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class VocObject(NamedTuple):
    name: str
    xyxy: list[float]  # as written, so perhaps from 1
    difficult: bool


@dataclass(frozen=True)
class Annotation:
    """`size` is None where it is absent or zero."""

    path: Path
    image_name: str
    size: Size | None
    objects: list[VocObject]


class _Builder(ElementTree.TreeBuilder):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._depth = path, 0

    def start(self, tag: str, attrs: dict[Any, Any]) -> Element:
        self._depth += 1
        input_limits.NESTING.check(self._depth, self._path)
        return super().start(tag.rpartition("}")[2].lower(), {})

    def end(self, tag: str) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2].lower())

    def doctype(self, *_: object) -> None:
        raise InputError(f"{self._path}: it has a DOCTYPE, which can define entities. Remove that.")


def read_annotation(path: Path) -> Annotation:
    content = read_bytes(path, "VOC annotation", input_limits.LABEL_BYTES)
    try:
        root = ElementTree.fromstring(
            content.lstrip(), ElementTree.XMLParser(target=_Builder(path))
        )
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(
            f"{path}: this is not valid XML: {error}. Check that it is whole, that it is saved as "
            "UTF-8, and that each & is written &amp;."
        ) from None
    if root.tag != "annotation":
        raise InputError(f"{path}: it starts with <{root.tag}>, and a VOC file with <annotation>.")
    elements = list(root.iter("object"))  # a person's head and hands are <part>s, and no objects
    input_limits.LABELS.check(len(elements), path)
    objects = [_object(element, f"{path}, object {n}") for n, element in enumerate(elements, 1)]
    sides = (f"size/{side}" for side in ("width", "height"))
    size = Size(
        *(int(_number(root, side, str(path))) if _text(root, side) else 0 for side in sides)
    )
    return Annotation(path, _text(root, "filename"), size if min(size) > 0 else None, objects)


def _object(element: Element, where: str) -> VocObject:
    if not (name := _text(element, "name")):
        raise InputError(f"{where}: it has no <name>. Give it its class.")
    if (boxes := len(element.findall("bndbox"))) != 1:
        raise InputError(f"{where}: it has {boxes} <bndbox>, and must have one.")
    xyxy = [_number(element, f"bndbox/{corner}", where) for corner in _CORNERS]
    if xyxy[2] < xyxy[0] or xyxy[3] < xyxy[1]:
        raise InputError(f"{where}: its corners, {xyxy}, are not {', '.join(_CORNERS)}. Swap them.")
    if (flag := _text(element, "difficult").lower()) not in _FLAGS:
        raise InputError(f"{where}: <difficult> must be 0 or 1, not {flag[:20]!r}.")
    return VocObject(name, xyxy, _FLAGS[flag])


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _number(element: Element, tag: str, where: str) -> float:
    text = _text(element, tag)
    try:
        if abs(number := float(text)) < input_limits.FARTHEST_PIXEL:
            return number
    except ValueError:
        pass
    raise InputError(
        f"{where}: <{tag.partition('/')[2]}> must be a number of pixels, with a point for "
        f"decimals, not {text[:20]!r}."
    )
