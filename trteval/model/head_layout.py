"""What a head layout must provide. Each module in `heads/` defines one, and is found by itself."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trteval.boxes import Detections, Floats, Ints
from trteval.data.images.input_format import InputFormat
from trteval.data.images.letterbox import Size
from trteval.model.detector import Detector
from trteval.model.head import Columns, GraphNms, Head, Output
from trteval.settings.nms import NmsSettings, Thresholds

if TYPE_CHECKING:  # so that reading a stored run does not load ONNX
    import onnx

    from trteval.model.onnx_file import OnnxFile
    from trteval.model.parts import Tensors

Arrays: TypeAlias = Sequence[NDArray[Any]]  # a batch's outputs, in the order of `Head.outputs`
DECODE = "Export the detector with its decoding, or give its ONNX file and --anchors yolov5|FILE"
ORIENTED = "this model gives oriented boxes. trteval scores upright ones only"
USUAL_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), (8, 16, 32, 64, 128))
_STRIDES = (4, 8, 16, 32, 64, 128)
STRIDE_SETS = [
    *USUAL_STRIDES,
    *(one for n in range(1, 7) for one in itertools.combinations(_STRIDES, n) if one[0] <= 32),
]
_ANCHORS_PER_CELL = range(1, 7)


def cells_in(size: Size, strides: Sequence[int]) -> int:
    return sum((size.width // stride) * (size.height // stride) for stride in strides)


def runs_down(table: Floats) -> bool:
    """Whether the first centres move down the image row by row, as only decoded ones do."""
    y = table[: len(table) // 5, 1]
    return bool(len(y) > 1 and y.std() > 0 and np.corrcoef(y, np.arange(len(y)))[0, 1] > 0.9)


@dataclass(frozen=True)
class Signature:
    """All of a model that a layout is recognised by.

    `nms` is what the graph holds or, for an engine of unknown origin, may hold. `bounded` gives an
    output room for the most rows that the runtime can write.
    """

    outputs: Sequence[Output]
    batch: int
    size: Size
    names: Sequence[str] | None
    nms: GraphNms | None
    bounded: Callable[[Output], Output] = lambda output: output

    @property
    def cell_counts(self) -> set[int]:
        return {cells_in(self.size, strides) for strides in STRIDE_SETS}

    @property
    def anchor_counts(self) -> set[int]:
        return {cells * per_cell for cells in self.cell_counts for per_cell in _ANCHORS_PER_CELL}

    @property
    def has_anchor_rows(self) -> bool:
        """By the usual strides alone, since others explain even a cap of 300 detections."""
        counts = {cells_in(self.size, one) * n for one in USUAL_STRIDES for n in _ANCHORS_PER_CELL}
        return any(len(one.shape) == 3 and one.shape[1] in counts for one in self.outputs)

    @property
    def surely_has_nms(self) -> bool:
        return self.nms not in (None, GraphNms())


class Selected(NamedTuple):
    """One image's detections from a graph's own NMS, best first, and its rows that were NaN."""

    detections: Detections
    nonfinite: int


class Family(NamedTuple):
    """A kind of detector, and the input that it is usually trained on."""

    name: str
    input: InputFormat


class DeepStreamParser(NamedTuple):
    """A library that reads a layout's outputs in DeepStream. `note` says where to get it."""

    function: str
    library: str
    note: str


class HeadLayout(ABC):
    """All that trteval knows about one family of outputs.

    A new layout needs the three abstract members. The others have defaults that suit a table with
    a score for every class, which is decoded on the CPU.
    """

    read_on_gpu: ClassVar[bool] = False
    """Whether the outputs are that table as they are, so that the CUDA NMS reads them in place."""
    deepstream_parser: ClassVar[DeepStreamParser | None] = None

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.head = detector.head

    @classmethod
    @abstractmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        """Yield each way in which the outputs fit this layout."""

    @classmethod
    def take_over(
        cls, detector: Detector, file: OnnxFile | None, run_blank: Callable[[], Arrays]
    ) -> Head | None:
        """Claim outputs that have another layout's shapes. An engine may have no `file`."""
        return None

    @classmethod
    def family_of(cls, head: Head, file: OnnxFile | None) -> Family | None:
        """Recognise a model that takes another input than YOLOv5, whatever its head's layout."""
        return None

    @property
    @abstractmethod
    def columns(self) -> str:
        """What the outputs hold, in words."""

    @abstractmethod
    def decode(self, arrays: Arrays, images: int) -> Iterable[Floats | Selected]:
        """Give each of the first images a table of `table.shape`, or its final detections."""

    @property
    def table(self) -> Head:
        """The description of the tables that `decode` gives."""
        return replace(self.head, unscored=None)

    @property
    def table_type(self) -> str:
        return self.detector.output_type

    def is_ambiguous(self, graph: onnx.GraphProto | None) -> bool:
        """Whether shapes and names leave the columns open. An engine may have no `graph`."""
        return False

    def settled(self, blank: Arrays, graph: onnx.GraphProto | None) -> Head:
        """Work out an ambiguous head's columns from its outputs for a blank batch."""
        return self.head

    def check_blank(self, arrays: Arrays) -> None:  # noqa: B027
        """Refuse a model whose outputs for a blank batch show it to be something else."""

    def nms_settings(self, thresholds: Thresholds) -> tuple[NmsSettings, NmsSettings]:
        """Give the scored and the deployed NMS settings, as they apply to these outputs."""
        return thresholds.scored, thresholds.deployed

    def steady_part(self) -> tuple[Head, slice]:
        """Describe and pick the table's columns in which rounding makes only small changes."""
        return self.table, slice(None)

    def head_for_harm(self, model: onnx.ModelProto, blank: Tensors) -> Head | None:
        """Find the table with every class's score, on which INT8's harm is measured, if any.

        Nodes that compute it may be appended to `model`, which is for one image.
        """
        return self.head if self.read_on_gpu else None

    def steady_output(self, name: str, outputs: Tensors) -> Floats:
        """Give an unscored output's values for the first image, in an order that rounding keeps."""
        return np.asarray(outputs[name][0])

    def columns_for_a_board(self) -> Columns | None:
        """Tell the board script where the figures are. None if it cannot read these outputs."""
        return None

    def from_a_board(
        self, boxes: Floats, box: Ints, class_id: Ints, score: Floats
    ) -> tuple[Floats, Head]:
        """Rebuild and describe one image's table from a capture. `box` is each score's row."""
        head = replace(self.table, objectness=False, transposed=False)
        table = np.zeros((len(boxes), head.channels), np.float32)
        table[:, :4] = boxes
        table[box, 4 + class_id] = score
        return table, head


def layout_named(name: str) -> type[HeadLayout]:
    layout: type[HeadLayout] = import_module(f"trteval.model.heads.{name}").LAYOUT
    return layout


def layout_of(detector: Detector) -> HeadLayout:
    return layout_named(detector.head.layout)(detector)
