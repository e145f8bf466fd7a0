"""The stored description of a model's outputs. `heads/` has the code that reads each layout."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

TOP_K = "TopK"  # stands for the NMS of a model that needs none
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

    @property
    def is_needless(self) -> bool:
        """Whether the model is NMS-free, and only keeps its best detections."""
        return self.operator == TOP_K

    def __str__(self) -> str:
        if self.is_needless:
            return f"not needed, since the model gives its {self.max_det or 'own'} best detections"
        values = {"conf": self.conf, "IoU": self.iou, "at most": self.max_det}
        known = [f"{name} {value:g}" for name, value in values.items() if value is not None]
        return "in the graph, fixed at " + (", ".join(known) or "thresholds that it does not show")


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


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Where a board finds each anchor's figures, as an output's position and a column in it.

    The boxes are the first four columns of the first output. With `grids`, which has each one's
    stride, rows and columns, they are undecoded as YOLOX's are.
    """

    transposed: bool
    corners: bool
    objectness: tuple[int, int] | None
    scores: tuple[int, int]
    score_count: int
    index: tuple[int, int] | None
    grids: list[tuple[int, int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Head:
    """The table that NMS reads: for each anchor a centre, a size, perhaps objectness, and classes.

    It is (batch, anchors, channels), or (batch, channels, anchors) when `transposed`. With
    `best_class`, a score and a class's number take the place of the classes. With `graph_nms` the
    model gives final detections, so there are no anchors, and no classes unless it names them.

    `layout` names the module in `heads/` that decodes the `outputs`, which are keyed by their role.
    """

    output: str
    anchors: int
    classes: int
    objectness: bool = True
    transposed: bool = False
    graph_nms: GraphNms | None = None
    layout: str = ""
    outputs: dict[str, Output] = field(default_factory=dict)
    best_class: BestClass | None = None
    unscored: Unscored | None = None
    spare_class: bool = False  # whether its last class may be one that training never used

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

    @property
    def shape(self) -> tuple[int, int]:
        """The table's shape for one image."""
        return (self.channels, self.anchors) if self.transposed else (self.anchors, self.channels)

    def others_among(self, outputs: Sequence[Output]) -> list[str]:
        """Name the outputs that are not read. Raw grids only repeat the table, and do not count."""
        read = {one.name for one in self.outputs.values()}

        def is_a_map(one: Output) -> bool:
            is_raw_grid = self.objectness and len(one.shape) == 4 and not one.shape[1] % self.width
            return len(one.shape) in (2, 3, 4) and -1 not in one.shape[1:] and not is_raw_grid

        return [one.name for one in outputs if one.name not in read and is_a_map(one)]
