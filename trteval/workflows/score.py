"""`trteval score`."""

from pathlib import Path

from typing_extensions import Unpack

from trteval.errors import InputError
from trteval.evaluation.finish import run_destination
from trteval.evaluation.of_predictions import score_predictions
from trteval.progress import Progress, silent
from trteval.run.folder import Run
from trteval.settings.evaluation import ScoreSettings
from trteval.settings.option import resolve
from trteval.system.files import PathLike
from trteval.workflows.arguments import data_settings, optional_path, require_known
from trteval.workflows.keywords import ScoreOptions


def score(
    predictions: PathLike,
    data: PathLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[ScoreOptions],
) -> Run:
    """Score a COCO results file, or a folder of text files, and store the run.

    The arguments are the options of `trteval score`. With `imgsz`, the `yolov5` protocol sends the
    labels through a letterbox of that size and back, as YOLOv5 and `evaluate` do. Raises
    `TrtevalError` when it cannot run.
    """
    require_known(options, ScoreOptions)
    settings = resolve(
        ScoreSettings, options, data=data_settings(options, need_images=False, need_labels=False)
    )
    if "resize" in options and not settings.predictions.imgsz:
        raise InputError("--resize says how the labels are letterboxed. Add --imgsz.")
    destination = run_destination(optional_path(out), "score", overwrite)
    return score_predictions(Path(predictions), Path(data), settings, destination, progress)
