"""A model as it will run: with one batch size, one input size and a known head."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

from trteval.boxes import Pixels
from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import InputFormat, image_shape, to_network_input
from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.model.head import Head, Output
from trteval.settings.conversion import PRECISIONS
from trteval.settings.data import Preprocessing

Precision: TypeAlias = Literal["fp32", "fp16", "int8"]
YOLO = "YOLO"  # the family of YOLOv5 and of all that take its input
DETR = "DETR"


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
    family: str = YOLO
    channels_last: bool = False
    size_input: str | None = None  # a second input, which takes the first one's width and height

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return image_shape(self.batch, self.size, self.channels_last)

    @property
    def in_fp32(self) -> "Detector":
        """Describe the same model, once its FP16 has been widened."""
        return replace(self, input_type="float32") if self.input_type == "float16" else self

    def fed(self, found: InputFormat, how: Preprocessing) -> "Detector":
        """Set its input to what was `found`, as far as the options and the input's type allow."""
        if self.input_type != "uint8":
            return replace(self, input_format=found.overridden(how))
        evidence = found.evidence if "reverses" in found.evidence else ""
        wanted = replace(found.unnormalised(), maximum=255, evidence=evidence).overridden(how)
        if wanted.is_normalised or wanted.maximum != 255:
            raise InputError(
                f"{self.path}: its input is uint8, which takes the pixels as they are. Leave "
                "--input-max, --mean and --std out."
            )
        return replace(self, input_format=wanted)

    def network_input(self, pixels: Pixels) -> NDArray[Any]:
        """Turn letterboxed images into the values of its input."""
        return to_network_input(pixels, self.input_type, self.input_format, self.channels_last)

    def letterboxed(self, paths: Sequence[Path], exif: bool) -> Iterator[Pixels]:
        """Give each image as a batch of one."""
        with closing(
            load_batches(paths, self.size, 1, 2, self.input_format.resize, exif)
        ) as batches:
            yield from (batch.pixels for batch in batches)

    @property
    def outputs(self) -> list[Output]:
        """Those that are read."""
        return list(self.head.outputs.values())

    @property
    def unscored_parts(self) -> list[str]:
        """Name all that the model gives besides boxes and scores."""
        columns = [self.head.unscored.what] if self.head.unscored else []
        return [*columns, *(f"values of the output {name!r}" for name in self.other_outputs)]

    @property
    def unscored_warnings(self) -> list[str]:
        if not (parts := " and ".join(self.unscored_parts)):
            return []
        return [
            f"Only the boxes are scored, and not the model's {parts}. trteval has no mask AP or "
            "keypoint AP."
        ]
