"""Open a prepared artifact as a backend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from trteval.backends.base import Backend, BackendInfo, EngineInfo, device_name, nms_location
from trteval.backends.gpu import GpuBackend
from trteval.backends.ort import OrtBackend, ort_info
from trteval.backends.ort_cuda import OrtCudaNetwork
from trteval.backends.rect import RectBackend
from trteval.backends.trt import TrtNetwork
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.engine.layers import count_precisions, dla_use
from trteval.engine.loading import LoadedEngine
from trteval.errors import DeviceError, first_sentence
from trteval.model.describe import describe_onnx
from trteval.model.graph_nms import best_class_input
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.session import ProviderError, require_cuda_provider
from trteval.nms.cpu import load_loops
from trteval.progress import log
from trteval.runtime.models import input_format_of
from trteval.runtime.prepare import Artifact
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import RunSettings


def open_artifact(artifact: Artifact, settings: RunSettings, for_latency: bool = False) -> Backend:
    """The backend gives the scored detections and then the deployable ones.

    `for_latency` gives the deployed ones alone, gives each batch the whole machine, and takes an
    engine's smallest batch by default.
    """
    thresholds = settings.thresholds
    nms = [thresholds.timed] if for_latency else [thresholds.scored, thresholds.deployable]
    if settings.nms_needs_cpu:
        log.info("--nms %s runs on the CPU only, and is timed there.", thresholds.scored.method)
        settings = replace(settings, nms_device="cpu")
    opener = _open_tensorrt if artifact.engine else _open_onnxruntime
    backend = opener(artifact, settings, nms, for_latency)
    if backend.info.nms_device == "cpu" and not backend.detector.head.graph_nms:
        load_loops()
    return backend


def _open_tensorrt(
    artifact: Artifact, settings: RunSettings, nms: Sequence[NmsSettings], for_latency: bool
) -> Backend:
    model, file, (trt, gpu, driver_type) = artifact.model, artifact.engine, artifact.runtime
    assert file and trt and gpu and driver_type
    on_cuda = settings.nms_device != "cpu"
    with _owned_by_the_backend(driver_type(gpu)) as driver:
        loaded = LoadedEngine(trt, file, gpu, settings.plugins, settings.dla_core)
        network = TrtNetwork(driver, loaded, settings.batch, settings.imgsz, for_latency)
        if isinstance(model, OnnxFile):
            network.picks_class = bool(best_class_input(model.proto.graph))
        # The record names the ONNX file, if there is one, and beside it the engine that ran.
        path = str(model.path.absolute())
        wanted = input_format_of(model).overridden(settings.preprocessing)
        network.detector = replace(
            network.detector, path=path, sha256=model.sha256, input_format=wanted
        )
        source = file.manifest.recipe.model_sha256 if file.manifest else None
        layers, dla = count_precisions(network.layers), dla_use(network.layers)
        info = BackendInfo(
            name=trt.module.replace("_", "-"),
            version=trt.version,
            device=device_name(gpu),
            nms_device=nms_location(network.detector, gpu, gpu if on_cuda else None),
            simulated=False,
            engine=EngineInfo(str(file.path.absolute()), file.sha256, source, layers, dla),
        )
        backend = GpuBackend(driver, network, info, nms, settings.cuda_graph)
    backend.provenance = file.manifest.provenance if file.manifest else None
    return backend


def _open_onnxruntime(
    artifact: Artifact, settings: RunSettings, nms: Sequence[NmsSettings], for_latency: bool
) -> Backend:
    model, gpu, threads = artifact.model, artifact.runtime.gpu, settings.threads or 0
    assert isinstance(model, OnnxFile)
    detector = describe_onnx(model, settings.batch, settings.imgsz, settings.preprocessing)
    driver_type = (
        artifact.runtime.driver if layout_of(detector).read_on_gpu and not settings.rect else None
    )
    through_host = partial(
        RectBackend if settings.rect else OrtBackend, model, detector, nms, threads, for_latency
    )

    def on_gpu(gpu: Gpu) -> Backend:
        require_cuda_provider(gpu.index)
        if not driver_type:
            return through_host(gpu=gpu)
        with _owned_by_the_backend(driver_type(gpu)) as driver:
            network = OrtCudaNetwork(driver, model, detector, threads)
            if not network.reads_its_buffer():
                log.info("Images go through host memory, since the first node runs on the CPU.")
                return through_host(gpu=gpu, nms_driver=driver)
            info = ort_info(detector, gpu, None if settings.nms_device == "cpu" else gpu)
            backend = GpuBackend(driver, network, info, nms, settings.cuda_graph)
        backend.provenance = model.provenance
        return backend

    if gpu and settings.device != "cpu":
        try:
            return on_gpu(gpu)
        except ProviderError as error:  # only this one: a GPU that fails at its work is an error
            if settings.needs_gpu or settings.driver != "auto":
                raise DeviceError(f"--device {settings.device or 'cuda'}: {error}") from None
            log.info("Running on the CPU, since %s.", first_sentence(error))
    if gpu and driver_type and settings.nms_device == "cuda":
        with _owned_by_the_backend(driver_type(gpu)) as driver:
            return through_host(nms_driver=driver)
    return through_host()


@contextmanager
def _owned_by_the_backend(driver: Driver) -> Iterator[Driver]:
    """A backend closes its driver. If none gets made, the driver is closed here."""
    try:
        yield driver
    except BaseException:
        driver.close()
        raise
