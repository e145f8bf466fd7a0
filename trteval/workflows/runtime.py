"""Open the backend that was asked for, or the best one that this machine has."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

from trteval.backends.base import Backend, BackendInfo, EngineInfo
from trteval.backends.gpu import GpuBackend
from trteval.backends.ort import OrtBackend, ort_info
from trteval.backends.ort_cuda import OrtCudaNetwork
from trteval.backends.trt import TrtNetwork
from trteval.cuda import preprocess
from trteval.cuda.choose import choose_driver
from trteval.cuda.compiler import cubin_for
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.engine.file import EngineFile, read_engine
from trteval.engine.layers import count_precisions
from trteval.engine.loading import LoadedEngine
from trteval.engine.store import BuildOptions, obtain_engine
from trteval.engine.versions import MODULES, TensorRT, import_tensorrt
from trteval.errors import DeviceError, InputError, first_sentence
from trteval.model.describe import describe_onnx
from trteval.model.onnx_file import OnnxFile
from trteval.model.refusals import refuse_by_graph
from trteval.model.session import ProviderError
from trteval.nms import cuda as cuda_nms
from trteval.nms.contract import METHODS, NmsSettings
from trteval.progress import Progress
from trteval.workflows.runtime_options import RuntimeOptions

log = logging.getLogger(__name__)


def open_backend(
    model: OnnxFile | EngineFile,
    options: RuntimeOptions,
    settings: Sequence[NmsSettings],
    progress: Progress,
) -> Backend:
    """What was asked for never falls back. What was left open is chosen, and the log says why."""
    options.precision.check(model)
    if isinstance(model, OnnxFile):
        refuse_by_graph(model)
    if (method := settings[0].method) in METHODS[1:]:
        if options.nms_device == "cuda":
            raise InputError(f"--nms {method} runs on the CPU only. Leave --nms-device cuda out.")
        log.info("--nms %s runs on the CPU only, and is timed there.", method)
        options = dataclasses.replace(options, nms_device="cpu")
    demand = _tensorrt_demand(model, options)
    if demand and (options.device == "cpu" or options.backend == "onnxruntime"):
        raise InputError(
            f"{demand} needs TensorRT on a GPU. For the CPU, give an ONNX file, "
            "--backend onnxruntime and none of TensorRT's options."
        )
    if options.backend != "onnxruntime" and options.device != "cpu":
        try:
            prefers_rtx = isinstance(model, EngineFile) and model.is_rtx
            trt, gpu, driver_type = find_tensorrt(options, prefers_rtx)
        except DeviceError as error:
            if demand:
                raise DeviceError(f"{demand} needs TensorRT on a GPU, but {error}") from None
            log.info("Not using TensorRT, since %s.", first_sentence(error))
        else:
            log.info("Running on %s, on %s.", trt, gpu.name)
            return _open_tensorrt(model, options, settings, trt, gpu, driver_type, progress)
    assert isinstance(model, OnnxFile)
    return _open_onnxruntime(model, options, settings, progress)


def find_tensorrt(
    options: RuntimeOptions, prefers_rtx: bool = False
) -> tuple[TensorRT, Gpu, type[Driver]]:
    gpu = options.find_gpu()  # first: without a GPU, TensorRT's objects crash the process
    trt = import_tensorrt(MODULES[::-1] if prefers_rtx else MODULES)
    return trt, gpu, _ready_driver(gpu, options.driver)


def _tensorrt_demand(model: OnnxFile | EngineFile, options: RuntimeOptions) -> str | None:
    """What makes TensorRT the only choice, as the subject of a sentence."""
    if isinstance(model, EngineFile):
        doubt = "" if model.has_known_header else ", if that is what it is (its header is unknown),"
        return f"{model.path}: an engine{doubt}"
    if options.backend == "tensorrt":
        return "--backend tensorrt"
    if options.precision.is_implicit:
        return "TensorRT's own calibration"
    if dataclasses.replace(options.build, batch=None, imgsz=None) != BuildOptions():
        return "A build option (--workspace, --opt-level, --dla-core, --plugin, --timing-cache)"
    return None


def _open_tensorrt(
    model: OnnxFile | EngineFile,
    options: RuntimeOptions,
    settings: Sequence[NmsSettings],
    trt: TensorRT,
    gpu: Gpu,
    driver_type: type[Driver],
    progress: Progress,
) -> Backend:
    build = options.build
    if isinstance(model, OnnxFile):
        model, build = options.precision.for_tensorrt(model, build, trt, progress)
        file = read_engine(obtain_engine(model, build, trt, gpu, progress).path)
    elif build.workspace_mib or build.opt_level is not None or build.timing_cache:
        raise InputError(
            f"{model.path}: it is built already, so --workspace, --opt-level and --timing-cache "
            "cannot apply. Leave them out, or give its ONNX file."
        )
    else:
        file = model

    def start(driver: Driver) -> Backend:
        loaded = LoadedEngine(trt, file, gpu, build.plugins, build.dla_core)
        network = TrtNetwork(driver, loaded, build.batch, build.imgsz, options.for_latency)
        network.has_graph = isinstance(model, OnnxFile)
        # The record names the ONNX file, if there is one, and beside it the engine that ran.
        network.detector = dataclasses.replace(
            network.detector, path=str(model.path.absolute()), sha256=model.sha256
        )
        source = file.manifest.recipe.model_sha256 if file.manifest else None
        layers = count_precisions(network.layers)
        device = f"cuda:{gpu.index}"
        nms_on_cpu = options.nms_device == "cpu" and not network.detector.head.finished
        info = BackendInfo(
            name=trt.module.replace("_", "-"),
            version=trt.version,
            device=device,
            nms_device="cpu" if nms_on_cpu else device,
            simulated=False,
            engine=EngineInfo(str(file.path.absolute()), file.sha256, source, layers),
        )
        backend = GpuBackend(driver, network, info, settings, options.cuda_graph)
        backend.provenance = file.manifest.provenance if file.manifest else None
        return backend

    return _with_driver(driver_type(gpu), start)


def _open_onnxruntime(
    model: OnnxFile, options: RuntimeOptions, settings: Sequence[NmsSettings], progress: Progress
) -> Backend:
    detector = describe_onnx(model, options.build.batch, options.build.imgsz)
    threads = options.threads or 0

    wants_driver = options.nms_device == "cuda" or options.driver != "auto"
    gpu = driver_type = None
    try:
        if options.device != "cpu" or options.nms_device == "cuda":
            gpu = options.find_gpu()
            driver_type = _ready_driver(gpu, options.driver)
    except DeviceError as error:
        if wants_driver or (options.needs_gpu and not gpu):
            asked = (
                "--driver or --nms-device cuda" if wants_driver else f"--device {options.device}"
            )
            raise DeviceError(f"{asked}: {error}") from None
        log.info(
            "%s on the CPU, since %s.", "NMS runs" if gpu else "Running", first_sentence(error)
        )

    if options.precision.precision:  # only now, since it can take minutes
        model = options.precision.apply(model, options.build.imgsz, "fp32", progress)
        detector = describe_onnx(model, options.build.batch, options.build.imgsz)

    def through_host(model_gpu: Gpu | None, driver: Driver | None = None) -> Backend:
        return OrtBackend(
            model,
            detector,
            settings,
            gpu=model_gpu,
            threads=threads,
            nms_driver=driver,
            for_latency=options.for_latency,
        )

    def bound(driver: Driver) -> Backend:
        network = OrtCudaNetwork(driver, model, detector, threads)
        if not network.reads_its_buffer():
            log.info("Images go through host memory, since the graph's first node runs on the CPU.")
            return through_host(gpu, driver)
        info = ort_info(detector, driver.gpu, None if options.nms_device == "cpu" else gpu)
        backend = GpuBackend(driver, network, info, settings, options.cuda_graph)
        backend.provenance = model.provenance
        return backend

    if detector.head.finished:  # its few detections come through host memory, with no NMS of ours
        driver_type = None
    if gpu and options.device != "cpu":
        try:
            return _with_driver(driver_type(gpu), bound) if driver_type else through_host(gpu)
        except ProviderError as error:  # and no other: a GPU that fails at its work is an error
            if options.needs_gpu or options.driver != "auto":
                raise DeviceError(f"--device {options.device or 'cuda'}: {error}") from None
            log.info("Running on the CPU, since %s.", first_sentence(error))
    if gpu and driver_type and options.nms_device == "cuda":
        return _with_driver(driver_type(gpu), lambda driver: through_host(None, driver))
    return through_host(None)


def _ready_driver(gpu: Gpu, wanted: str) -> type[Driver]:
    """Compile the kernels now, so that a missing compiler shows before minutes of building."""
    driver_type = choose_driver(gpu, wanted)
    for source in (preprocess.SOURCE, cuda_nms.SOURCE):
        cubin_for(source, gpu)
    return driver_type


def _with_driver(driver: Driver, start: Callable[[Driver], Backend]) -> Backend:
    """The backend closes its driver. Until there is a backend, that falls to us."""
    try:
        return start(driver)
    except BaseException:
        driver.close()
        raise
