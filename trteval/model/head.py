"""The stored description of a model's outputs. `heads/` has the code that reads each layout."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

_PLUGIN = re.compile(r"(Efficient|Batched)\w*NMS\w*_TRT")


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
    """The operator that does the NMS, and those of its thresholds that the graph shows."""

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
    """The released key `head.finished`, which only `InGraphNms` writes. Read `Head.graph_nms`."""

    outputs: dict[str, Output]
    nms: GraphNms


@dataclass(frozen=True)
class Head:
    """The table that NMS reads: for each anchor a centre, a size, perhaps objectness, and classes.

    It is (batch, anchors, channels), or (batch, channels, anchors) when `transposed`. A graph with
    its own NMS has no anchors, and no classes unless it names them.

    `layout` names the module in `heads/` that decodes `outputs`, which are keyed by their role.
    Runs of trteval 0.1 have neither.
    """

    output: str
    anchors: int
    classes: int
    objectness: bool = True
    transposed: bool = False
    finished: Finished | None = None
    layout: str | None = None
    outputs: dict[str, Output] = field(default_factory=dict)

    @property
    def graph_nms(self) -> GraphNms | None:
        return self.finished.nms if self.finished else None

    @property
    def channels(self) -> int:
        return 4 + self.objectness + self.classes

    @property
    def shape(self) -> tuple[int, int]:
        """The table's shape for one image."""
        return (self.channels, self.anchors) if self.transposed else (self.anchors, self.channels)
