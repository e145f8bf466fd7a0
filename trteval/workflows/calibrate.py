"""`trteval calibrate`."""

from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from trteval.preparation.models import load_graph
from trteval.progress import Progress, silent
from trteval.quantization.calibration import Calibration, obtain_ranges
from trteval.quantization.float_model import FloatModel
from trteval.system.files import PathLike, check_target, write_atomically
from trteval.system.json_files import to_json
from trteval.workflows import arguments
from trteval.workflows.keywords import CalibrateOptions
from trteval.workflows.verb import verb


@verb
def calibrate(
    model: PathLike,
    calib: PathLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[CalibrateOptions],
) -> Calibration:
    """Measure activation ranges on unlabelled images: a folder, a list or a dataset.

    The arguments are the options of `trteval calibrate`. Raises `TrtevalError` when it cannot run.
    """
    settings, sampling = arguments.run_settings(options), arguments.sampling_settings(options)
    progress("Loading", 0, 0)
    graph = load_graph(Path(model), "calibrate", settings)
    source = FloatModel(graph, settings.imgsz, settings.preprocessing, sampling.classes)
    if target := arguments.optional_path(out):
        check_target(target, overwrite, inputs=[source.path, Path(calib)])
    found = obtain_ranges(source, Path(calib), sampling, settings.calib_folder, progress)
    if target:
        write_atomically(target, to_json(found.ranges))
    return replace(found, path=target or found.path)
