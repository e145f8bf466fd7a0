"""Pascal VOC: an XML file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element

from trteval.data.named.annotation import (
    Annotation,
    LabelFormat,
    NamedBox,
    corners,
    number,
    stated_size,
)
from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.xml_file import read_xml

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def _read(path: Path) -> list[Annotation]:
    root = read_xml(path, "VOC annotation", input_limits.LABEL_BYTES)
    if root.tag != "annotation":
        raise InputError(f"{path}: it starts with <{root.tag}>, and a VOC file with <annotation>.")
    elements = list(root.iter("object"))  # a person's head and hands are <part>s, and no objects
    input_limits.LABELS.check(len(elements), path)
    boxes = [_box(element, f"{path}, object {n}") for n, element in enumerate(elements, 1)]
    sides = {side: _text(root, f"size/{side}") or "0" for side in ("width", "height")}
    size = stated_size(*(number(text, f"<{side}>", str(path)) for side, text in sides.items()))
    return [Annotation(path, str(path), boxes, _text(root, "filename"), size)]


def _box(element: Element, where: str) -> NamedBox:
    if not (name := _text(element, "name")):
        raise InputError(f"{where}: it has no <name>. Give it its class.")
    if (boxes := len(element.findall("bndbox"))) != 1:
        raise InputError(f"{where}: it has {boxes} <bndbox>, and must have one.")
    texts = [_text(element, f"bndbox/{corner}") for corner in _CORNERS]
    xyxy = corners(texts, [f"<{corner}>" for corner in _CORNERS], where)
    if (flag := _text(element, "difficult").lower()) not in _FLAGS:
        raise InputError(f"{where}: <difficult> must be 0 or 1, not {flag[:20]!r}.")
    return NamedBox(name, xyxy, _FLAGS[flag])


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


VOC = LabelFormat("voc", "VOC XML", ".xml", r"<annotation\b", _read)
