"""How a network takes its pixels: the resize, the channel order, the range and the mean."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trteval.boxes import Pixels
from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.settings.data import AS_USUAL, YOLOV5_RESIZE, ByChannel, Preprocessing

_NO_MEAN: ByChannel = (0.0, 0.0, 0.0)
_NO_STD: ByChannel = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class InputFormat:
    """White is `maximum`, before `mean` is taken off and the rest is divided by `std`.

    `evidence` says what in a graph showed this, or what left it in doubt.
    """

    channels: str = "rgb"
    maximum: int = 1
    evidence: str = ""
    mean: ByChannel = _NO_MEAN
    std: ByChannel = _NO_STD
    resize: str = YOLOV5_RESIZE

    def __str__(self) -> str:
        """Describe the values, without the resize."""
        words = f"{self.channels.upper()} from 0 to {self.maximum}"
        if self.is_normalised:
            words += f", less {_listed(self.mean)} and divided by {_listed(self.std)}"
        return words

    @property
    def divisor(self) -> int:
        return 255 // self.maximum

    @property
    def is_normalised(self) -> bool:
        return (self.mean, self.std) != (_NO_MEAN, _NO_STD)

    @property
    def unusual(self) -> str | None:
        """Describe the values, unless they are YOLOv5's own."""
        return None if str(self) == str(STANDARD) else str(self)

    @property
    def warnings(self) -> list[str]:
        advice = "If that is wrong, give --channels, --input-max, --mean and --std."
        return [f"The model is fed {self}: {self.evidence}. {advice}"] if self.evidence else []

    def unnormalised(self) -> "InputFormat":
        return replace(self, mean=_NO_MEAN, std=_NO_STD)

    def overridden(self, how: Preprocessing) -> "InputFormat":
        """Apply the options. A mean is in the units of its range, so another range drops it."""
        own = self if how.input_max in (None, self.maximum) else self.unnormalised()
        wanted = InputFormat(
            channels=how.channels or own.channels,
            maximum=how.input_max or own.maximum,
            evidence="" if how.channels and how.input_max else own.evidence,
            mean=how.mean or own.mean,
            std=how.std or own.std,
            resize=how.resize or own.resize,
        )
        if max(wanted.mean) > wanted.maximum:
            raise InputError(
                f"--mean {_listed(wanted.mean)} is brighter than white, which is {wanted.maximum} "
                "in this model's input. For a mean of pixels up to 255, add --input-max 255."
            )
        return wanted

    def as_given(self, how: Preprocessing = AS_USUAL) -> Preprocessing:
        """Give the settings that feed any model in this way."""
        return replace(
            how,
            resize=self.resize,
            channels=self.channels,
            input_max=self.maximum,
            mean=self.mean,
            std=self.std,
        )

    def options(self, usual: "InputFormat | None") -> list[str]:
        """List the options that feed a model in this way, as far as its `usual` one differs."""
        given = self.flags()
        if usual:
            rest = usual.overridden(Preprocessing(input_max=self.maximum)).flags()
            rest["--input-max"] = str(usual.maximum)
            given = {flag: value for flag, value in given.items() if value != rest[flag]}
        return [word for flag, value in given.items() for word in (flag, value)]

    def flags(self) -> dict[str, str]:
        return {
            "--resize": self.resize,
            "--channels": self.channels,
            "--input-max": str(self.maximum),
            "--mean": _listed(self.mean),
            "--std": _listed(self.std),
        }


STANDARD = InputFormat()
IMAGENET = InputFormat(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def _listed(values: ByChannel) -> str:
    return ",".join(f"{value:g}" for value in (values if len(set(values)) > 1 else values[:1]))


def image_shape(batch: int, size: Size, channels_last: bool) -> tuple[int, int, int, int]:
    height, width = size.height, size.width
    return (batch, height, width, 3) if channels_last else (batch, 3, height, width)


def to_network_input(
    pixels: Pixels,
    dtype: str = "float32",
    wanted: InputFormat = STANDARD,
    channels_last: bool = False,
) -> NDArray[Any]:
    """Turn uint8 NHWC in RGB into the input. It is computed in float32, and rounded to `dtype`."""
    ordered = pixels[..., ::-1] if wanted.channels == "bgr" else pixels
    arranged = ordered if channels_last else ordered.transpose(0, 3, 1, 2)
    values = np.divide(arranged, np.float32(wanted.divisor), dtype=np.float32, order="C")
    if wanted.is_normalised:
        shape = (3,) if channels_last else (3, 1, 1)
        values -= np.array(wanted.mean, np.float32).reshape(shape)
        values /= np.array(wanted.std, np.float32).reshape(shape)
    return values.astype(dtype, copy=False)
