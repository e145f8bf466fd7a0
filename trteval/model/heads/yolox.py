"""YOLOX: one output of (batch, cells, 5 + classes), whose boxes are usually not decoded.

It takes BGR from 0 to 255, padded on the right and below.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.data.images.input_format import InputFormat
from trteval.model.detector import Detector
from trteval.model.edit import NodeWriter
from trteval.model.head import Columns, Head
from trteval.model.head_layout import (
    USUAL_STRIDES,
    Arrays,
    Family,
    HeadLayout,
    Signature,
    cells_in,
    runs_down,
)
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors
from trteval.model.topology import Topology

_FAMILY = Family("YOLOX", InputFormat("bgr", 255, resize="top-left"))
_MOST_CELLS = 16  # no offset from a cell, and no logarithm of a size, comes near this


class YoloxHead(HeadLayout):
    """The undecoded form. A decoded export has YOLOv5's layout, and only its input differs."""

    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        return iter(())  # its shape is YOLOv5's

    @classmethod
    def take_over(
        cls, detector: Detector, file: OnnxFile | None, run_blank: Callable[[], Arrays]
    ) -> Head | None:
        head = detector.head
        if head.layout != "yolov5" or head.unscored or not _strides(detector):
            return None
        table = np.nan_to_num(run_blank()[0][0].astype(np.float32))
        boxes, scores = table[:, :4], table[:, 4:]
        is_undecoded = 0 < np.abs(boxes).max() < _MOST_CELLS and not runs_down(table)
        return head if is_undecoded and scores.min() >= 0 and scores.max() <= 1.01 else None

    @classmethod
    def family_of(cls, head: Head, file: OnnxFile | None) -> Family | None:
        is_yolox = head.layout == "yolox" or (file and classes_in(file.proto.graph))
        return _FAMILY if is_yolox else None

    @property
    def columns(self) -> str:
        strides = ", ".join(map(str, _strides(self.detector)))
        return (
            f"for each cell of the strides {strides}: the centre's offset from the cell and the "
            f"logarithms of the width and height, in cells; objectness; {self.head.classes} classes"
        )

    def decode(self, arrays: Arrays, images: int) -> Floats:
        table: Floats = arrays[0][:images].astype(np.float32)
        corners, strides = self._cells
        table[..., :2] = (table[..., :2] + corners) * strides
        with np.errstate(all="ignore"):
            table[..., 2:4] = np.exp(table[..., 2:4]) * strides
        return table

    @property
    def table_type(self) -> str:
        return "float32"

    def head_for_harm(self, model: onnx.ModelProto, blank: Tensors) -> Head:
        corners, strides = self._cells
        writer, raw = NodeWriter(model.graph, "decode"), self.head.output
        centres = writer.node("Add", writer.slice(raw, 2, 0, 2), corners)
        sizes = writer.node("Exp", writer.slice(raw, 2, 2, 4))
        boxes = writer.node("Mul", writer.node("Concat", centres, sizes, axis=2), strides)
        scores = writer.slice(raw, 2, 4, self.head.channels)
        return replace(self.head, output=writer.node("Concat", boxes, scores, axis=2))

    def columns_for_a_board(self) -> Columns:
        size = self.detector.size
        return Columns(
            transposed=False,
            corners=False,
            objectness=(0, 4),
            scores=(0, 5),
            score_count=self.head.classes,
            index=None,
            grids=[(n, size.height // n, size.width // n) for n in _strides(self.detector)],
        )

    @cached_property
    def _cells(self) -> tuple[Floats, Floats]:
        """Each row's column and row in its grid, and that grid's stride."""
        cells = [
            (column, row, stride)
            for stride, rows, columns in self.columns_for_a_board().grids
            for row, column in np.ndindex(rows, columns)
        ]
        table = np.array(cells, np.float32)
        return table[:, :2], table[:, 2:]


LAYOUT = YoloxHead


def _strides(detector: Detector) -> tuple[int, ...]:
    """Find the strides that give one row for each cell, if any do."""
    rows = detector.head.anchors
    return next((one for one in USUAL_STRIDES if cells_in(detector.size, one) == rows), ())


def classes_in(network: onnx.GraphProto) -> int | None:
    """Count them if it slices the image, and ends each grid in box, objectness and classes."""
    graph = Topology(network)
    convolutions = [graph.nodes[at] for at in graph.convolutions]
    if not convolutions or "Slice" not in graph.operators_before(convolutions[0].input[0]):
        return None
    weights = [graph.weights(graph.nodes[at]) for at in graph.last_convolutions]
    outputs = Counter(0 if one is None else len(one) for one in weights)
    grids, rest = divmod(len(weights), 3)
    classes = outputs - Counter({4: grids, 1: grids})
    return min(classes) if not rest and list(classes.values()) == [grids] else None
