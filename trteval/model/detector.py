"""A model with its open choices made: one batch size, one input size, one known head."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from trteval.data.letterbox import Size
from trteval.model.finished import Output
from trteval.model.head import Head

Precision: TypeAlias = Literal["fp32", "fp16", "int8"]
PRECISIONS = ("fp32", "fp16", "int8")


def precision_rank(precision: str | None) -> int:
    """The highest is first, and an unknown one last."""
    return (*PRECISIONS, None).index(precision)


@dataclass(frozen=True)
class Detector:
    """All that the pipeline and the run record need to know of a model."""

    path: str
    sha256: str
    precision: Precision | None  # None for an engine that does not say
    input: str
    input_type: str
    output_type: str
    batch: int
    size: Size
    head: Head
    names: list[str] | None

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return (self.batch, 3, self.size.height, self.size.width)

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return (self.batch, *self.head.shape)

    @property
    def outputs(self) -> list[Output]:
        """Those that are read."""
        if self.head.finished:
            return list(self.head.finished.outputs.values())
        return [Output(self.head.output, self.output_type, self.output_shape)]
