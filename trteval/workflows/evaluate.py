"""`trteval eval`."""

from pathlib import Path

from typing_extensions import Unpack

from trteval.backends.tensorrt.file import is_engine
from trteval.data.load import load_dataset
from trteval.errors import InputError
from trteval.evaluation.finish import Evaluation, run_destination
from trteval.evaluation.fitting import fitted_to
from trteval.evaluation.of_model import evaluate_model
from trteval.preparation.models import load_model, warn_of_faults, warn_of_unscored
from trteval.progress import Progress, silent
from trteval.run.folder import Run
from trteval.system.files import PathLike
from trteval.workflows.arguments import eval_settings, optional_path
from trteval.workflows.keywords import EvalOptions
from trteval.workflows.verb import verb


@verb
def evaluate(
    model: PathLike,
    data: PathLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[EvalOptions],
) -> Run:
    """Evaluate an ONNX file or an engine on a dataset, and store the run.

    The arguments are the options of `trteval eval`. A plain folder of images gives a run with no
    metrics, for `compare`. Raises `TrtevalError` when it cannot run.

    >>> run = evaluate("yolov5s.onnx", "data.yaml")
    >>> run.metrics.coco.ap, run.metrics.yolov5.map50
    """
    settings = eval_settings(options)
    if settings.onnx and not is_engine(Path(model)):
        raise InputError("--onnx is for an engine. One built here is checked against MODEL itself.")
    destination = run_destination(optional_path(out), "eval", overwrite)
    job = Evaluation(settings.scoring, destination, progress)
    progress("Loading", 0, 0)
    with job.watch.stage("load"):
        model_file = load_model(Path(model), settings.run)
        warn_of_faults(model_file)
        warn_of_unscored(model_file, settings.run)
        dataset = load_dataset(Path(data), settings.data)
    return evaluate_model(model_file, dataset, fitted_to(dataset, settings, model_file), job)
