"""A model as it will run: with one batch size, one input size and a known head."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from trteval.data.images.input_format import InputFormat
from trteval.data.images.letterbox import Size
from trteval.model.head import Head, Output
from trteval.settings.conversion import PRECISIONS

Precision: TypeAlias = Literal["fp32", "fp16", "int8"]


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
    input_format: InputFormat = field(default_factory=InputFormat)
    other_outputs: list[str] = field(default_factory=list)  # which detection does not read

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return (self.batch, 3, self.size.height, self.size.width)

    @property
    def outputs(self) -> list[Output]:
        """Those that are read."""
        return list(self.head.outputs.values())

    @property
    def unscored_parts(self) -> list[str]:
        """Name all that the model gives besides boxes and scores."""
        columns = [self.head.unscored.what] if self.head.unscored else []
        return [*columns, *(f"values of the output {name!r}" for name in self.other_outputs)]
