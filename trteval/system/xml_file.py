"""Read XML with its tags in lower case and without namespaces, and with no entities."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.files import read_bytes


class _Builder(ElementTree.TreeBuilder):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._depth = path, 0

    def start(self, tag: str, attrs: dict[Any, Any]) -> Element:
        self._depth += 1
        input_limits.NESTING.check(self._depth, self._path)
        return super().start(tag.rpartition("}")[2].lower(), attrs)

    def end(self, tag: str) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2].lower())

    def doctype(self, *_: object) -> None:
        raise InputError(f"{self._path}: it has a DOCTYPE, which can define entities. Remove that.")


def read_xml(path: Path, what: str, most: input_limits.InputLimit) -> Element:
    content = read_bytes(path, what, most).lstrip()
    try:
        return ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder(path)))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(
            f"{path}: this is not valid XML: {error}. Check that it is whole, that it is saved as "
            "UTF-8, and that each & is written &amp;."
        ) from None
