"""Recognise the detection output among a model's outputs, by their shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trteval import ceilings
from trteval.data.letterbox import Size
from trteval.errors import InputError
from trteval.model.finished import Finished, GraphNms, Output, find_roles

_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), (8, 16, 32, 64, 128))
_ANCHORS_PER_CELL = range(2, 7)
_SPLIT_UP = [(1,), (1,), (4,)]  # the widths of classes, scores and boxes as three outputs
SEGMENTATION = "this is a segmentation model. trteval scores detectors only"
DEEPSTREAM = (
    "this is a DeepStream-Yolo export, or one like it: it picks each anchor's best class inside "
    "the graph, so it cannot give the mAP of a validation. Use YOLOv5's own export of the weights"
)


@dataclass(frozen=True)
class Head:
    """The output that holds, for each anchor, a centre, a size, perhaps objectness, and classes.

    It is (batch, anchors, channels), or (batch, channels, anchors) when `transposed`. A graph that
    selects for itself has `finished` outputs instead, no anchors, and without names no classes.
    """

    output: str
    anchors: int
    classes: int
    objectness: bool = True
    transposed: bool = False
    finished: Finished | None = None

    @property
    def channels(self) -> int:
        return 4 + self.objectness + self.classes

    @property
    def columns(self) -> str:
        if self.finished:
            return self.finished.columns
        objectness = "objectness, " * self.objectness
        return f"centre x, centre y, width, height in pixels, {objectness}{self.classes} classes"

    @property
    def shape(self) -> tuple[int, int]:
        """The shape for one image."""
        return (self.channels, self.anchors) if self.transposed else (self.anchors, self.channels)


def find_head(
    path: Path,
    outputs: Sequence[Output],
    batch: int,
    size: Size,
    names: Sequence[str] | None,
    nms: GraphNms | None,
) -> Head:
    """`nms` is what the graph is known, or in an engine feared, to hold. Doubt is refused."""
    cells = {
        sum((size.width // stride) * (size.height // stride) for stride in strides)
        for strides in _STRIDE_SETS
    }
    anchor_counts = {count * per_cell for count in cells for per_cell in _ANCHORS_PER_CELL}
    heads = []
    for name, shape in ((one.name, one.shape) for one in outputs if len(one.shape) == 3):
        if shape[1] in anchor_counts and shape[2] > 5:
            heads.append(Head(name, shape[1], shape[2] - 5))
        elif shape[2] in cells and shape[1] > 4:
            heads.append(Head(name, shape[2], shape[1] - 4, objectness=False, transposed=True))

    described = ", ".join(map(str, outputs))
    prototypes = (32, size.height // 4, size.width // 4)
    if any(one.shape[1:] == prototypes for one in outputs):
        raise InputError(f"{path}: {SEGMENTATION}. Its outputs are {described}.")
    roles, certain = find_roles(outputs, batch), nms and nms != GraphNms()
    by_anchor = any(
        len(one.shape) == 3 and one.shape[1] in cells | anchor_counts for one in outputs
    )
    if nms and roles and (certain or not by_anchor):
        first = next(iter(roles.values())).name
        return Head(first, 0, len(names or ()), objectness=False, finished=Finished(roles, nms))
    if len(heads) != 1:
        if by_anchor and (roles or sorted(one.shape[-1:] for one in outputs) == _SPLIT_UP):
            cause = DEEPSTREAM
        elif certain:
            cause = "it has NMS inside, and outputs in no form that is known. Export it without NMS"
        elif outputs[1:] and all(len(one.shape) in (4, 5) for one in outputs):
            cause = "it gives only raw grids, which are not decoded. Export it with its decoding"
        else:
            cause = (
                "its output is not understood. Expected [batch, anchors, 5 + classes], such as "
                "[1, 25200, 85] at 640x640, or YOLOv8's [batch, 4 + classes, cells], such as "
                "[1, 84, 8400]. Export the detector with its decoding, and do not transpose it"
            )
        raise InputError(f"{path}: {cause}. For an input of {size} it gives {described}.")
    head = heads[0]
    ceilings.CLASSES.check(head.classes, path)
    if names is not None and len(names) != head.classes:
        raise InputError(
            f"{path}: its metadata names {len(names)} classes, but {described} has room for "
            f"{head.classes}. Either the names are another model's, or this is no plain detector: "
            "a landmark, keypoint or DeepStream-Yolo head, or one without its objectness."
        )
    return head
