"""How a candidate is judged."""

import re
from dataclasses import dataclass
from pathlib import Path

from trteval.errors import InputError
from trteval.settings.conversion import PRECISIONS, ConversionSettings
from trteval.settings.evaluation import EvalSettings, Timing
from trteval.settings.option import NOT_NEGATIVE, Bounds, between, option


@dataclass(frozen=True)
class Resampling:
    confidence: float = option(
        0.95,
        "The interval's confidence. At 0 the measured difference decides.",
        bounds=Bounds("from 0 to below 1, such as 0.95", lambda number: 0 <= number < 1),
    )
    resamples: int = option(1000, "The bootstrap's resamples.", bounds=between(20, 100_000))
    seed: int = option(0, "The bootstrap's seed.", bounds=NOT_NEGATIVE)
    group_by: str | None = option(
        None,
        "Resample whole videos or scenes: by folder, or by a pattern's match in the name.",
        metavar="folder|PATTERN",
    )

    def __post_init__(self) -> None:
        try:
            re.compile(self.group_by or "")
        except re.error as error:
            raise InputError(f"--group-by is neither 'folder' nor a pattern: {error}.") from None

    def __str__(self) -> str:
        if not self.confidence:
            return "the measured difference alone (--confidence 0)"
        return (
            f"a {self.confidence * 100:g}% percentile interval, from {self.resamples:,} paired "
            f"resamples of the {self.units} with seed {self.seed}"
        )

    @property
    def units(self) -> str:
        return "groups of images" if self.group_by else "images"


@dataclass(frozen=True, kw_only=True)
class VerdictSettings:
    max_drop: float | None = option(
        None, "The COCO AP points that may be lost.", metavar="POINTS", bounds=between(0, 100)
    )
    limits: Path | None = option(None, "A YAML file of limits.", metavar="FILE")
    resampling: Resampling = Resampling()


@dataclass(frozen=True, kw_only=True)
class AcceptSettings:
    """`int8` is how the INT8 candidate is made. `evaluation` itself converts nothing."""

    precisions: tuple[str, ...] = option(
        (),
        "The candidates to make.",
        keyword="precision",
        metavar="fp16,int8",
        bounds=Bounds(f"among {', '.join(PRECISIONS)}", PRECISIONS.__contains__),
        shown="fp16, and int8 with --calib; none with --candidate",
    )
    candidates: tuple[Path, ...] = option(
        (), "An ONNX file or an engine to test. Repeatable.", flag="--candidate", metavar="FILE"
    )
    tune_data: Path | None = option(
        None, "Search for the INT8 on this labelled set.", metavar="PATH"
    )
    optimize: bool = option(
        False, "Time INT8 recipes from bold to cautious here, and test the best."
    )
    verdict: VerdictSettings
    require: str = option("all", "Which candidates must pass.", choices=("all", "any"))
    int8: ConversionSettings
    evaluation: EvalSettings
    timing: Timing
