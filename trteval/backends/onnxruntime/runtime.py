"""ONNX Runtime as a runtime: on CUDA where that works, and otherwise on the CPU."""

from collections.abc import Sequence
from functools import partial

from trteval.backends.base import Backend
from trteval.backends.gpu import GpuBackend
from trteval.backends.onnxruntime.backend import OrtBackend, ort_info
from trteval.backends.onnxruntime.cuda import OrtCudaNetwork
from trteval.backends.onnxruntime.rect import RectBackend
from trteval.backends.runtime import (
    Artifact,
    ModelFile,
    Runtime,
    closing_on_failure,
    ready_driver,
)
from trteval.cuda.gpus import Gpu, find_gpu
from trteval.errors import DeviceError, InputError, first_sentence
from trteval.model.describe import describe_onnx
from trteval.model.detector import YOLO
from trteval.model.graph_nms import refuse_plugin_nms
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.ort_library import import_onnxruntime
from trteval.model.session import ProviderError, require_cuda_provider
from trteval.progress import log
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import RunSettings


class OrtRuntime(Runtime):
    title = "ONNX Runtime"
    simulates = True
    preference = 2

    def __str__(self) -> str:
        return f"{self.title} {import_onnxruntime().__version__}"

    @classmethod
    def required_by(cls, model: ModelFile, settings: RunSettings) -> str | None:
        return "--rect" if settings.rect else None

    @classmethod
    def check_request(cls, model: ModelFile, settings: RunSettings) -> None:
        if not settings.rect:
            return
        if not isinstance(model, OnnxFile) or model.input_axes[2:] != [None, None]:
            raise InputError(
                f"{model.path}: --rect runs an ONNX file whose height and width are symbolic, on "
                "ONNX Runtime. Export it with --dynamic, and leave TensorRT's options out."
            )

    @classmethod
    def find(cls, model: ModelFile, settings: RunSettings) -> "OrtRuntime":
        if settings.device == "cpu" and settings.nms_device != "cuda":
            return cls()
        gpu = None
        try:
            gpu = find_gpu(settings.gpu_index)
            return cls(gpu, ready_driver(gpu, settings.driver))
        except DeviceError as error:
            if settings.nms_device == "cuda" or settings.driver != "auto":
                raise DeviceError(f"--driver or --nms-device cuda: {error}") from None
            if settings.needs_gpu and not gpu:
                raise DeviceError(f"--device {settings.device}: {error}") from None
            what = "NMS runs" if gpu else "Running"
            log.info("%s on the CPU, since %s.", what, first_sentence(error))
            return cls(gpu)

    def check_conversion(self, model: OnnxFile, settings: RunSettings) -> None:
        refuse_plugin_nms(model.proto.graph, model.path)

    def open(
        self,
        artifact: Artifact,
        settings: RunSettings,
        nms: Sequence[NmsSettings],
        for_latency: bool,
    ) -> Backend:
        model = artifact.model
        assert isinstance(model, OnnxFile)
        threads = settings.threads or 0
        detector = describe_onnx(model, settings.batch, settings.imgsz, settings.preprocessing)
        if settings.rect and detector.family != YOLO:
            raise InputError(f"{model.path}: --rect is YOLOv5's, and this is a {detector.family}.")
        kernels_apply = layout_of(detector).read_on_gpu and not settings.rect
        driver_type = self.driver if kernels_apply else None
        kind = RectBackend if settings.rect else OrtBackend
        through_host = partial(kind, model, detector, nms, threads, for_latency)

        def on_gpu(gpu: Gpu) -> Backend:
            require_cuda_provider(gpu.index)
            if not driver_type:
                return through_host(gpu=gpu)
            with closing_on_failure(driver_type(gpu)) as driver:
                network = OrtCudaNetwork(driver, model, detector, threads)
                if not network.reads_its_buffer():
                    log.info("Images go through host memory, since the first node runs on the CPU.")
                    return through_host(gpu=gpu, nms_driver=driver)
                info = ort_info(detector, gpu, None if settings.nms_device == "cpu" else gpu)
                backend = GpuBackend(driver, network, info, nms, settings.cuda_graph)
            backend.provenance = model.provenance
            return backend

        if self.gpu and settings.device != "cpu":
            try:
                return on_gpu(self.gpu)
            except ProviderError as error:  # a GPU that fails at its work is still an error
                if settings.needs_gpu or settings.driver != "auto":
                    raise DeviceError(f"--device {settings.device or 'cuda'}: {error}") from None
                log.info("Running on the CPU, since %s.", first_sentence(error))
        if self.gpu and driver_type and settings.nms_device == "cuda":
            with closing_on_failure(driver_type(self.gpu)) as driver:
                return through_host(nms_driver=driver)
        return through_host()


RUNTIME = OrtRuntime
