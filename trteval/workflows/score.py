"""`trteval score`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from trteval.data.predictions.writing import IN_MEMORY, as_results_file
from trteval.errors import InputError
from trteval.evaluation.finish import run_destination
from trteval.evaluation.of_predictions import score_predictions
from trteval.progress import Progress, silent
from trteval.run.folder import Run
from trteval.settings.evaluation import ScoreSettings
from trteval.settings.option import resolve
from trteval.system.files import PathLike
from trteval.workflows.arguments import data_settings, optional_path, threshold_settings
from trteval.workflows.keywords import ScoreOptions
from trteval.workflows.verb import verb


@verb
def score(
    predictions: PathLike | Sequence[Mapping[str, Any]],
    data: PathLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[ScoreOptions],
) -> Run:
    """Score a COCO results file, a list of its records or a folder of text files. Store the run.

    The arguments are the options of `trteval score`. With `imgsz`, the `yolov5` protocol sends the
    labels through a letterbox of that size and back, as YOLOv5 and `evaluate` do. Raises
    `TrtevalError` when it cannot run.
    """
    reading = data_settings(options, need_images=False, need_labels=False)
    settings = resolve(ScoreSettings, options, data=reading, thresholds=threshold_settings(options))
    if "resize" in options and not settings.predictions.imgsz:
        raise InputError("--resize says how the labels are letterboxed. Add --imgsz.")
    destination = run_destination(optional_path(out), "score", overwrite)
    if isinstance(predictions, str | os.PathLike):
        return score_predictions(Path(predictions), Path(data), settings, destination, progress)
    with as_results_file(predictions) as path:
        return score_predictions(path, Path(data), settings, destination, progress, IN_MEMORY)
