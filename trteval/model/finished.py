"""Recognise the outputs of a graph that ends in its own NMS."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_PLUGIN = re.compile(r"(Efficient|Batched)\w*NMS\w*_TRT")
_ROLES = {"class_id": "class|label|cls", "score": "score|conf"}


@dataclass(frozen=True)
class Output:
    """-1 stands for an axis whose length depends on the image."""

    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def __str__(self) -> str:
        return f"{self.name} {list(self.shape)}"


@dataclass(frozen=True)
class GraphNms:
    """The operator that selects, and those of its thresholds that the graph shows."""

    operator: str = "unknown"
    conf: float | None = None
    iou: float | None = None
    max_det: int | None = None

    @property
    def is_plugin(self) -> bool:
        return bool(_PLUGIN.fullmatch(self.operator))

    def __str__(self) -> str:
        values = {"conf": self.conf, "IoU": self.iou, "at most": self.max_det}
        known = [f"{name} {value:g}" for name, value in values.items() if value is not None]
        return "in the graph, fixed at " + (", ".join(known) or "thresholds that it does not show")


@dataclass(frozen=True)
class Finished:
    """Its outputs by role: a `table`; or `xyxy`, `score`, `class_id` and perhaps a `count`."""

    outputs: dict[str, Output]
    nms: GraphNms

    @property
    def columns(self) -> str:
        if not (table := self.outputs.get("table")):
            return ", ".join(f"{role} in {output.name}" for role, output in self.outputs.items())
        corners = "x1, y1, x2, y2"
        return (
            f"image, {corners}, class, score"
            if table.shape[-1] == 7
            else f"{corners}, score, class"
        )


def find_roles(outputs: Sequence[Output], batch: int) -> dict[str, Output] | None:
    """None for outputs in no form that is known. Their values are checked as they arrive."""

    def holds_rows(output: Output, *widths: int) -> bool:
        shape = output.shape
        return (len(shape) == 3 or (len(shape) == 2 and batch == 1)) and shape[-1] in widths

    if len(outputs) == 1:
        [one] = outputs
        return {"table": one} if holds_rows(one, 6) or one.shape[1:] == (7,) else None
    boxes = [one for one in outputs if holds_rows(one, 4) and one.dtype.startswith("float")]
    if not boxes:
        return None
    roles = {"xyxy": max(boxes, key=lambda one: len(one.shape))}
    rows = roles["xyxy"].shape[:-1]
    columns = [one for one in outputs if one.shape in (rows, (*rows, 1))]
    for role, words in _ROLES.items():
        named = [one for one in columns if re.search(words, one.name, re.IGNORECASE)]
        typed = [one for one in columns if one.dtype.startswith("int") == (role == "class_id")]
        if len(found := named if len(named) == 1 else typed) == 1:
            roles[role] = found[0]
    rest = [one for one in outputs if one not in roles.values()]
    if len(rest) == 1 and abs(math.prod(rest[0].shape)) in (1, batch):
        roles["count"] = rest.pop()
    return None if rest or len(set(roles.values())) < 3 + ("count" in roles) else roles
