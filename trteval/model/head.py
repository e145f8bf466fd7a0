"""The stored description of a model's outputs. `heads/` has the code that reads each layout."""

import math
import re
from dataclasses import dataclass, field, replace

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
class BestClass:
    """Where a graph puts each anchor's best class: by the output's role, and the column in it.

    The score is multiplied by `factor`, if there is one. Boxes are `corners`, or centres and sizes.
    """

    corners: bool
    score: tuple[str, int]
    index: tuple[str, int]
    factor: tuple[str, int] | None = None


@dataclass(frozen=True)
class Unscored:
    """A row is `width` long, since it holds masks or landmarks too."""

    what: str
    width: int
    first_class: int


@dataclass(frozen=True)
class Head:
    """The table that NMS reads: for each anchor a centre, a size, perhaps objectness, and classes.

    It is (batch, anchors, channels), or (batch, channels, anchors) when `transposed`. A graph with
    its own NMS has no anchors, and no classes unless it names them. With `best_class`, a score and
    a class's number take the place of the classes.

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
    best_class: BestClass | None = None
    unscored: Unscored | None = None

    @property
    def graph_nms(self) -> GraphNms | None:
        return self.finished.nms if self.finished else None

    @property
    def channels(self) -> int:
        return 6 if self.best_class else 4 + self.objectness + self.classes

    @property
    def width(self) -> int:
        """The length of a row in the first output."""
        if self.best_class:
            return next(iter(self.outputs.values())).shape[-1]
        return self.unscored.width if self.unscored else self.channels

    @property
    def first_class(self) -> int:
        return self.unscored.first_class if self.unscored else 4 + self.objectness

    @property
    def scored_columns(self) -> list[int]:
        """Those of the output that make up the table."""
        return [
            *range(4 + self.objectness),
            *range(self.first_class, self.first_class + self.classes),
        ]

    def decoded(self) -> "Head":
        """The head of a graph that gives the table itself."""
        if not self.best_class:
            return replace(self, unscored=None)
        table = {"table": Output(self.output, "float32", (1, self.anchors, 6))}
        return replace(self, outputs=table, best_class=BestClass(False, ("table", 4), ("table", 5)))

    @property
    def shape(self) -> tuple[int, int]:
        """The table's shape for one image."""
        return (self.channels, self.anchors) if self.transposed else (self.anchors, self.channels)
