"""What an evaluation computes, and how a model is timed."""

from dataclasses import dataclass, replace
from pathlib import Path

from trteval.errors import InputError
from trteval.settings.data import VIEW_COUNT, DataSettings, PredictionSettings
from trteval.settings.nms import Thresholds
from trteval.settings.option import AT_LEAST_1, NOT_NEGATIVE, POSITIVE, SHARE, option
from trteval.settings.runtime import RunSettings

VOC_IOU = 0.5
FRAMES, WARMUP = (200, 2.0), (10, 0.5)  # the least batches, and the least seconds
SLICE_BY = "Show the figures for each folder, or for each value of a COCO field."
_LEAST = "{}, and at least {:g} s".format


@dataclass(frozen=True, kw_only=True)
class Scoring:
    protocols: tuple[str, ...] = option(
        ("yolov5", "coco"),
        "A metric to compute. Repeatable.",
        keyword="protocol",
        choices=("yolov5", "coco", "voc", "voc07", "yolov3"),
    )
    match_iou: float | None = option(
        None, "The IoU threshold of voc and voc07.", bounds=SHARE, shown=str(VOC_IOU)
    )
    coco_eval: str = option(
        "pycocotools",
        "What computes COCO AP. Both give the same figures.",
        choices=("pycocotools", "fast"),
    )
    explain_gap: bool = option(False, "Show, rule by rule, why the yolov5 and coco mAPs differ.")
    plots: bool = option(True, "Draw the plots.")
    label: str | None = option(None, "The run's name in reports.", metavar="TEXT")
    slice_by: str | None = option(None, SLICE_BY, metavar="folder|FIELD")

    def __post_init__(self) -> None:
        if not self.protocols:
            raise InputError("--protocol must name at least one metric.")
        if self.match_iou is not None and not self.has_voc:
            raise InputError("--match-iou is for VOC's protocols. Add --protocol voc or voc07.")

    @property
    def has_voc(self) -> bool:
        return "voc" in self.protocols or "voc07" in self.protocols


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    data: DataSettings
    run: RunSettings
    views: int = option(
        1,
        "Run each image this many ways, slightly shifted, for a narrower interval in compare.",
        metavar="K",
        bounds=VIEW_COUNT,
    )
    workers: int | None = option(
        None, "Threads that decode images.", bounds=AT_LEAST_1, shown="one for each core"
    )
    onnx: Path | None = option(
        None, "The graph to check an engine against, if trteval did not build it.", metavar="FILE"
    )
    likely_onnx: Path | None = None  # tried without `onnx`, in place of the file beside the engine
    tries_other_inputs: bool = True  # if the model finds almost nothing
    scoring: Scoring


@dataclass(frozen=True, kw_only=True)
class ScoreSettings:
    data: DataSettings
    predictions: PredictionSettings
    thresholds: Thresholds
    scoring: Scoring


@dataclass(frozen=True)
class Timing:
    frames: int | None = option(None, "Batches to time.", bounds=POSITIVE, shown=_LEAST(*FRAMES))
    warmup: int | None = option(
        None, "Batches to run before those.", bounds=NOT_NEGATIVE, shown=_LEAST(*WARMUP)
    )
    fps: float | None = option(
        None, "Let frames arrive at this rate, as from a camera.", bounds=POSITIVE
    )
    duration: float | None = option(
        None, "Run this long, and show drift.", metavar="SECONDS", bounds=POSITIVE
    )
    layers: bool = option(False, "Time each layer too.")

    def __post_init__(self) -> None:
        if self.frames and self.duration:
            raise InputError("--frames and --duration both say when to stop. Give one of them.")

    @property
    def brief(self) -> "Timing":
        """Shorten it for a simulation, unless its length was given."""
        if self.frames or self.duration:
            return self
        return replace(self, frames=30, warmup=3 if self.warmup is None else self.warmup)

    @property
    def length(self) -> tuple[int, float]:
        """The least batches and the least seconds."""
        return (self.frames or 1, self.duration or 0) if self.frames or self.duration else FRAMES


@dataclass(frozen=True)
class BenchSettings:
    """`run.batch` is timed in full, and the `other_batches` briefly."""

    data: DataSettings
    run: RunSettings
    timing: Timing
    other_batches: tuple[int, ...] = ()
