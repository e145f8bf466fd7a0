"""Choose the runtime: the one that was asked for, or the best that this machine has.

What was asked for never falls back. Where the choice was left open, the log gives the reason.
"""

from typing import NamedTuple

from trteval.cuda import preprocess
from trteval.cuda.choose import choose_driver
from trteval.cuda.compiler import cubin_for
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu, find_gpu
from trteval.engine import packages
from trteval.engine.file import EngineFile
from trteval.engine.versions import MODULES, TensorRT, import_tensorrt
from trteval.errors import DeviceError, first_sentence
from trteval.nms import cuda as cuda_nms
from trteval.progress import log
from trteval.runtime.conversion import uses_calibrator
from trteval.runtime.models import ModelFile
from trteval.settings.runtime import BuildSettings, RunSettings


class Runtime(NamedTuple):
    """TensorRT if `trt` is set, and else ONNX Runtime. Our kernels need `gpu` and `driver`."""

    trt: TensorRT | None = None
    gpu: Gpu | None = None
    driver: type[Driver] | None = None


def needs_tensorrt(model: ModelFile, settings: RunSettings) -> str | None:
    """What makes TensorRT the only choice, as the subject of a sentence."""
    if isinstance(model, EngineFile):
        doubt = "" if model.has_known_header else ", if that is what it is (its header is unknown),"
        return f"{model.path}: an engine{doubt}"
    if settings.backend == "tensorrt":
        return "--backend tensorrt"
    if uses_calibrator(settings.conversion):
        return "TensorRT's own calibration"
    if settings.build != BuildSettings() or settings.dla_core is not None or settings.plugins:
        return "A build option (--workspace, --opt-level, --dla-core, --plugin, --timing-cache)"
    return None


def choose_runtime(model: ModelFile, settings: RunSettings) -> Runtime:
    if settings.backend == "onnxruntime" or settings.device == "cpu" or settings.rect:
        return _onnxruntime(settings)
    try:
        gpu = find_gpu(settings.gpu_index)  # first: with no GPU, TensorRT's objects crash
        prefers_rtx = isinstance(model, EngineFile) and model.is_rtx
        trt = import_tensorrt(MODULES[::-1] if prefers_rtx else MODULES)
        packages.require_fit(trt, gpu)
        driver = _ready_driver(gpu, settings.driver)
    except DeviceError as error:
        if demand := needs_tensorrt(model, settings):
            raise DeviceError(f"{demand} needs TensorRT on a GPU, but {error}") from error
        log.info("Not using TensorRT, since %s.", first_sentence(error))
        return _onnxruntime(settings)
    log.info("Running on %s, on %s.", trt, gpu.name)
    return Runtime(trt, gpu, driver)


def choose_builder(settings: RunSettings) -> Runtime:
    """Building alone needs no driver package, and with TensorRT-RTX no GPU."""
    trt = import_tensorrt()
    try:
        gpu = find_gpu(settings.gpu_index)
    except DeviceError as error:
        if settings.device or not trt.is_rtx:
            raise DeviceError(f"{trt} needs the GPU to build for, but {error}") from None
        log.info("Building with %s and no GPU, since %s.", trt, first_sentence(error))
        return Runtime(trt)
    packages.require_fit(trt, gpu)
    return Runtime(trt, gpu)


def _onnxruntime(settings: RunSettings) -> Runtime:
    if settings.device == "cpu" and settings.nms_device != "cuda":
        return Runtime()
    gpu = None
    try:
        gpu = find_gpu(settings.gpu_index)
        return Runtime(None, gpu, _ready_driver(gpu, settings.driver))
    except DeviceError as error:
        if settings.nms_device == "cuda" or settings.driver != "auto":
            raise DeviceError(f"--driver or --nms-device cuda: {error}") from None
        if settings.needs_gpu and not gpu:
            raise DeviceError(f"--device {settings.device}: {error}") from None
        what = "NMS runs" if gpu else "Running"
        log.info("%s on the CPU, since %s.", what, first_sentence(error))
        return Runtime(None, gpu)


def _ready_driver(gpu: Gpu, wanted: str) -> type[Driver]:
    """Compile the kernels now, so that a missing compiler shows before minutes of building."""
    driver_type = choose_driver(gpu, wanted)
    for source in (preprocess.SOURCE, cuda_nms.SOURCE):
        cubin_for(source, gpu)
    return driver_type
