"""How a model is converted to FP16 or INT8."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from trteval.errors import InputError
from trteval.settings.option import AT_LEAST_1, NOT_NEGATIVE, SHARE, given_flags, option

PRECISIONS = ("fp32", "fp16", "int8")
CLIPPING_METHODS = ("learned", "mse", "minmax", "percentile", "entropy")
DEFAULT_SHARE, DEFAULT_BORDERS, SEARCH_FLOOR = 0.9, 6, 0.5
NEEDS_CALIBRATION = (
    "INT8 needs calibration data. Give --calib a folder of unlabelled images like those that the "
    "model will see, or a file from `trteval calibrate`."
)


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How ranges are measured. `given` lists the flags that the user set.

    `test_images` has the hash and the path of each test image. Those are left out.
    Harm is measured on the model's `classes`, by name or index, or else on all.
    """

    method: str = option("learned", "How ranges are clipped.", choices=CLIPPING_METHODS)
    samples: int = option(512, "The most images to calibrate INT8 on.", bounds=AT_LEAST_1)
    seed: int = option(0, "The calibration's seed, which also chooses those images.")
    given: tuple[str, ...] = ()
    test_images: tuple[tuple[str, str], ...] = ()
    classes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Int8Recipe:
    """Which convolutions stay in float, and in which type.

    `float_layers` settles that by name, for a recipe that was chosen already on `tuning_images`.
    """

    base: str | None = option(
        None,
        "The type of what is not INT8. fp16 needs TensorRT 10.",
        choices=PRECISIONS[:2],
        shown="fp32, or what suits the TensorRT that builds it",
    )
    min_int8: float | None = option(
        None,
        "The least share of multiply-adds in INT8.",
        metavar="SHARE",
        bounds=SHARE,
        shown=f"{DEFAULT_SHARE}, or {SEARCH_FLOOR} in a search",
    )
    max_borders: int | None = option(
        None,
        "The most links between INT8 and float convolutions.",
        bounds=NOT_NEGATIVE,
        shown=f"{DEFAULT_BORDERS}, or any with --min-int8",
    )
    keep_float: tuple[str, ...] = option(
        (), "Hold convolutions in float, by name. Repeatable.", metavar="PATTERN", commas=False
    )
    float_layers: tuple[str, ...] | None = None
    tuning_images: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ConversionSettings:
    precision: str | None = option(
        None, "Convert the graph first.", choices=PRECISIONS, shown="its own"
    )
    calib: Path | None = option(
        None, "Unlabelled images to measure ranges on, or a file from `calibrate`.", metavar="PATH"
    )
    calibrator: str | None = option(
        None,
        "Have TensorRT 8 or 10 calibrate, in place of Q/DQ. --calib may be its cache.",
        choices=("entropy", "minmax"),
    )
    sampling: Sampling = Sampling()
    recipe: Int8Recipe = Int8Recipe()
    some_images: tuple[Path, ...] = ()  # on which FP16's ranges are measured, without `calib`

    def __post_init__(self) -> None:
        if self.calib and self.precision not in ("fp16", "int8"):
            raise InputError("--calib is for a conversion. Add --precision int8, or fp16.")
        if self.calibrator and self.precision != "int8":
            raise InputError("--calibrator is for INT8. Add --precision int8.")
        if self.int8_flags and self.precision != "int8":
            raise InputError(
                f"{min(self.int8_flags)} is for INT8. Leave it out, or add --precision int8."
            )

    def refuse_without_int8(self, precisions: Collection[str]) -> None:
        """Refuse those of an INT8's settings that none of these other precisions takes."""
        replace(self, precision="fp16" if "fp16" in precisions else None)

    def in_precision(self, precision: str) -> "ConversionSettings":
        """Keep, of an INT8's settings, those that apply to this precision."""
        if precision == "fp16":
            return ConversionSettings(
                precision=precision, calib=self.calib, some_images=self.some_images
            )
        return self if precision == "int8" else ConversionSettings(precision=precision)

    @property
    def calibrates(self) -> bool:
        """Whether this makes an INT8 from calibration data."""
        return self.precision == "int8" and bool(self.calib)

    @property
    def leaves_base_open(self) -> bool:
        """Whether this makes an INT8 graph, and lets the runtime choose the float layers' type."""
        return self.calibrates and not self.recipe.base

    @property
    def int8_flags(self) -> set[str]:
        """Those that were given, and that only trteval's own INT8 takes."""
        return {*self.sampling.given, *given_flags(Int8Recipe, vars(self.recipe))}


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    max_drop: float | None = option(
        None, "Search for an INT8 that loses no more AP.", metavar="POINTS", bounds=NOT_NEGATIVE
    )
    tune_data: Path | None = option(
        None, "The labelled set on which the search measures each INT8.", metavar="PATH"
    )

    def __post_init__(self) -> None:
        if (self.max_drop is None) != (self.tune_data is None):
            raise InputError(
                "The search needs both --max-drop, in AP points, and --tune-data, a labelled set "
                "that is not the one you will sign off on."
            )
