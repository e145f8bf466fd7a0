"""`trteval build`: from an ONNX file to an engine with its manifest."""

import logging
from pathlib import Path

from typing_extensions import Unpack

from trteval.cuda.gpus import find_gpu
from trteval.engine.store import Engine, obtain_engine
from trteval.engine.versions import import_tensorrt
from trteval.errors import DeviceError, InputError, first_sentence
from trteval.files import PathLike, check_target
from trteval.progress import Progress, silent
from trteval.workflows.arguments import BuildArguments, known, preprocessing
from trteval.workflows.models import load_graph, warn_of_faults
from trteval.workflows.precision import PrecisionOptions
from trteval.workflows.runtime_options import build_options, gpu_index

log = logging.getLogger(__name__)


def build(
    model: PathLike,
    *,
    precision: str | None = None,
    calib: PathLike | None = None,
    calibrator: str | None = None,
    batch: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **arguments: Unpack[BuildArguments],
) -> Engine:
    """Build a TensorRT engine, or return the one that the same recipe has made before.

    The arguments are the options of `trteval build`; `workspace` is in MiB. Raises `TrtevalError`
    when it cannot run.
    """
    known(arguments, BuildArguments)
    path, options, device = Path(model), build_options(arguments, batch), arguments.get("device")
    if device == "cpu":
        raise InputError("--device cpu: an engine is built for a GPU. Leave the option out.")
    index = gpu_index(device)
    source = load_graph(path, "build")
    wanted = PrecisionOptions(precision, calib, calibrator, preprocessing(arguments))
    wanted.check(source)
    warn_of_faults(source)
    target = None if out is None else Path(out)
    if target:
        check_target(target, overwrite=True, inputs=[source.path, *source.weight_files])
    trt = import_tensorrt()
    try:
        gpu = find_gpu(index)
    except DeviceError as error:
        if device or not trt.is_rtx:
            raise DeviceError(f"{trt} needs the GPU to build for, but {error}") from None
        log.info("Building with %s and no GPU, since %s.", trt, first_sentence(error))
        gpu = None
    graph, options = wanted.for_tensorrt(source, options, trt, progress)
    return obtain_engine(graph, options, trt, gpu, progress, out=target, overwrite=overwrite)
