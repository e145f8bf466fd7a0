"""The channel order and the range in which a network takes its pixels."""

from dataclasses import dataclass, replace

import numpy as np

from trteval.boxes import Floats, Pixels
from trteval.settings.data import Preprocessing


@dataclass(frozen=True)
class InputFormat:
    """White is `maximum`. `evidence` says what in a graph showed this, or what left it in doubt."""

    channels: str = "rgb"
    maximum: int = 1
    evidence: str = ""

    def __str__(self) -> str:
        return f"{self.channels.upper()} from 0 to {self.maximum}"

    @property
    def divisor(self) -> int:
        return 255 // self.maximum

    @property
    def unusual(self) -> str | None:
        """In words, unless it is YOLOv5's own."""
        return None if str(self) == str(STANDARD) else str(self)

    @property
    def warnings(self) -> list[str]:
        advice = "If that is wrong, give --channels and --input-max."
        return [f"The model is fed {self}: {self.evidence}. {advice}"] if self.evidence else []

    def overridden(self, how: Preprocessing) -> "InputFormat":
        if how.channels and how.input_max:
            return InputFormat(how.channels, how.input_max)
        return replace(
            self, channels=how.channels or self.channels, maximum=how.input_max or self.maximum
        )


STANDARD = InputFormat()


def to_network_input(
    pixels: Pixels, dtype: str = "float32", wanted: InputFormat = STANDARD
) -> Floats:
    """uint8 NHWC in RGB to NCHW, divided in float32 and then rounded to `dtype`."""
    planes = pixels.transpose(0, 3, 1, 2)[:, :: -1 if wanted.channels == "bgr" else 1]
    scaled = np.divide(planes, np.float32(wanted.divisor), dtype=np.float32, order="C")
    return scaled.astype(dtype, copy=False)
