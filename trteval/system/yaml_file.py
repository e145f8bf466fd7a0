"""Read YAML as strings, lists and maps only, so that a class called "no" is not read as false."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.files import read_text

SUFFIXES = (".yaml", ".yml")
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("null", "Null", "NULL", "~")


class _Loader(yaml.BaseLoader):
    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self._path, self._depth, self._values = path, 0, 0
        self._extent: dict[yaml.Node | None, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """An alias counts as all the values that it repeats, to stop a "billion laughs" file."""
        self._depth += 1
        input_limits.NESTING.check(self._depth, self._path)
        before, node = self._values, super().compose_node(parent, index)
        self._depth -= 1
        self._values = before + self._extent.setdefault(node, self._values - before + 1)
        input_limits.YAML_VALUES.check(self._values, self._path)
        return node

    def construct_scalar(self, node: Any) -> Any:
        """Null is read as an empty value."""
        return "" if node.style is None and node.value in _NULLS else super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """A key that is given twice with two values would silently lose one of them."""
        named = ((key.value, value) for key, value in node.value if isinstance(key.value, str))
        plain = {(key, v.value if isinstance(v.value, str) else id(v)) for key, v in named}
        for key, count in Counter(key for key, _ in plain).items():
            if count > 1:
                raise yaml.YAMLError(f"the key {key!r} is given twice. Keep one of them.")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, what: str) -> Any:
    text = read_text(path, what, input_limits.YAML_BYTES)
    # PyYAML rejects tabs, though JSON allows them anywhere and YAML within a line.
    tabs = r"\t" if text.lstrip().startswith("{") else r"(?m)(?<=[:,-])\t+|\t+(?= *(#|\r?$))"
    try:
        return _Loader(re.sub(tabs, " ", text), path).get_single_data()
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).split())
        if r"'\t'" in cause:
            cause += ". Indent with spaces, not tabs."
        raise InputError(f"{path}: this is not valid YAML: {cause}") from None
