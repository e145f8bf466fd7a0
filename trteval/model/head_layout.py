"""What a head layout must provide. Each module in `heads/` defines one, and is found by itself."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, TypeAlias

from numpy.typing import NDArray

from trteval.boxes import Detections, Floats
from trteval.data.images.letterbox import Size
from trteval.model.detector import Detector
from trteval.model.head import GraphNms, Head, Output

Arrays: TypeAlias = Sequence[NDArray[Any]]  # a batch's outputs, in the order of `Head.outputs`
_USUAL_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), (8, 16, 32, 64, 128))
_STRIDES = (4, 8, 16, 32, 64, 128)
STRIDE_SETS = [
    *_USUAL_STRIDES,
    *(one for n in range(1, 7) for one in itertools.combinations(_STRIDES, n) if one[0] <= 32),
]
_ANCHORS_PER_CELL = range(1, 7)


def cells_in(size: Size, strides: Sequence[int]) -> int:
    return sum((size.width // stride) * (size.height // stride) for stride in strides)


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
        counts = {cells_in(self.size, one) * n for one in _USUAL_STRIDES for n in _ANCHORS_PER_CELL}
        return any(len(one.shape) == 3 and one.shape[1] in counts for one in self.outputs)

    @property
    def surely_has_nms(self) -> bool:
        return self.nms not in (None, GraphNms())


class Selected(NamedTuple):
    """One image's detections from a graph's own NMS, best first, and its rows that were NaN."""

    detections: Detections
    nonfinite: int


class HeadLayout(ABC):
    read_on_gpu: ClassVar[bool] = False  # whether the CUDA NMS reads the outputs in place

    def __init__(self, detector: Detector) -> None:
        self.detector, self.head = detector, detector.head

    @classmethod
    @abstractmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        """Each way in which the outputs fit this layout."""

    @property
    @abstractmethod
    def columns(self) -> str:
        """What the outputs hold, in words."""

    @abstractmethod
    def decode(self, arrays: Arrays, images: int) -> Iterable[Floats | Selected]:
        """For each of the first images, a table of `head.shape` or its final detections."""

    def is_ambiguous(self, picks_class: bool | None) -> bool:
        """Whether shapes and names leave the columns open. See `settled`."""
        return False

    def settled(self, blank: Arrays, picks_class: bool | None) -> Head:
        """The head, as the outputs for a blank batch show it to be.

        `picks_class` says whether the graph picks each anchor's best class, if it has been seen.
        """
        return self.head

    def check_blank(self, arrays: Arrays) -> None:  # noqa: B027
        """Refuse a model whose outputs for a blank batch show it to be something else."""


def layout_named(name: str | None) -> type[HeadLayout]:
    layout: type[HeadLayout] = import_module(f"trteval.model.heads.{name}").LAYOUT
    return layout


def layout_of(detector: Detector) -> HeadLayout:
    return layout_named(detector.head.layout)(detector)
