"""Which points a sweep measures."""

from dataclasses import dataclass

from trteval.errors import InputError
from trteval.settings.conversion import NEEDS_CALIBRATION, PRECISIONS, ConversionSettings
from trteval.settings.data import ImageSize, image_size
from trteval.settings.evaluation import EvalSettings, Timing
from trteval.settings.option import Bounds, option, words


def _sizes(given: object) -> tuple[ImageSize, ...]:
    listed = given if isinstance(given, tuple | list) else [given]
    parts = (words(one) if isinstance(one, str) else [one] for one in listed)
    return tuple(dict.fromkeys(image_size(size) for part in parts for size in part))


@dataclass(frozen=True, kw_only=True)
class SweepSettings:
    """`int8` is how an INT8 is made. `evaluation` itself converts nothing."""

    precisions: tuple[str, ...] = option(
        (),
        "The precisions to make of each model.",
        keyword="precision",
        metavar="fp32,fp16,int8",
        bounds=Bounds(f"among {', '.join(PRECISIONS)}", PRECISIONS.__contains__),
        shown="fp32 and fp16, and int8 with --calib",
    )
    sizes: tuple[ImageSize, ...] = option(
        (),
        "The input sizes, for each model whose size is not fixed.",
        keyword="imgsz",
        metavar="SIDE|HxW[,...]",
        parse=_sizes,
        shown="the model's",
    )
    int8: ConversionSettings
    evaluation: EvalSettings
    timing: Timing

    def __post_init__(self) -> None:
        if "int8" not in self.wanted_precisions:
            self.int8.refuse_without_int8(self.wanted_precisions)
        elif not self.int8.calib:
            raise InputError(NEEDS_CALIBRATION)

    @property
    def wanted_precisions(self) -> tuple[str, ...]:
        return self.precisions or (PRECISIONS if self.int8.calib else PRECISIONS[:2])
