"""TensorRT as a runtime: what only it can do, and how it builds and opens a model."""

from collections.abc import Sequence
from dataclasses import replace

from trteval.backends.base import Backend, BackendInfo, EngineInfo, device_name, nms_location
from trteval.backends.gpu import GpuBackend
from trteval.backends.runtime import (
    Artifact,
    ModelFile,
    Runtime,
    closing_on_failure,
    ready_driver,
)
from trteval.backends.tensorrt import packages
from trteval.backends.tensorrt.calibration import (
    implicit_calibration,
    require_plain_input,
    uses_calibrator,
)
from trteval.backends.tensorrt.file import EngineFile
from trteval.backends.tensorrt.jobs import Buildable
from trteval.backends.tensorrt.layers import count_precisions, dla_use
from trteval.backends.tensorrt.loading import LoadedEngine
from trteval.backends.tensorrt.network import TrtNetwork
from trteval.backends.tensorrt.store import Engine, EngineTarget, obtain_engine
from trteval.backends.tensorrt.versions import MODULES, TensorRT, import_tensorrt
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu, find_gpu
from trteval.errors import DeviceError, InputError, first_sentence
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress, log
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import BuildSettings, RunSettings


class TensorRtRuntime(Runtime):
    title = "TensorRT"
    simulates = False
    needs_gpu = True
    preference = 1

    def __init__(
        self, trt: TensorRT, gpu: Gpu | None = None, driver: type[Driver] | None = None
    ) -> None:
        super().__init__(gpu, driver)
        self.trt = trt

    def __str__(self) -> str:
        return str(self.trt)

    @classmethod
    def required_by(cls, model: ModelFile, settings: RunSettings) -> str | None:
        if isinstance(model, EngineFile):
            if model.has_known_header:
                return f"{model.path}: an engine"
            return f"{model.path}: an engine, if that is what it is (its header is unknown),"
        if settings.backend == "tensorrt":
            return "--backend tensorrt"
        if uses_calibrator(settings.conversion):
            return "TensorRT's own calibration"
        if settings.build != BuildSettings() or settings.dla_core is not None or settings.plugins:
            return "A build option (--workspace, --opt-level, --dla-core, --plugin, --timing-cache)"
        return None

    @classmethod
    def check_request(cls, model: ModelFile, settings: RunSettings) -> None:
        is_ruled_out = settings.device == "cpu" or settings.backend not in ("auto", "tensorrt")
        if is_ruled_out and (demand := cls.required_by(model, settings)):
            raise InputError(
                f"{demand} needs TensorRT on a GPU. For the CPU, give an ONNX file, "
                "--backend onnxruntime and none of TensorRT's options."
            )
        conversion = settings.conversion
        if isinstance(model, OnnxFile):
            if uses_calibrator(conversion) and (flags := conversion.int8_flags - {"--samples"}):
                raise InputError(f"{min(flags)} is for trteval's own INT8, and not TensorRT's.")
            if conversion.calibrator:
                require_plain_input(model)
        elif conversion.precision:
            raise InputError(
                f"{model.path}: an engine has the precision that it was built with. Leave "
                "--precision out, or give its ONNX file."
            )
        elif settings.build != BuildSettings():
            raise InputError(
                f"{model.path}: it is built already, so --workspace, --opt-level and "
                "--timing-cache cannot apply. Leave them out, or give its ONNX file."
            )

    @classmethod
    def find(cls, model: ModelFile, settings: RunSettings) -> "TensorRtRuntime":
        prefers_rtx = isinstance(model, EngineFile) and model.is_rtx
        try:
            gpu = find_gpu(settings.gpu_index)  # first: with no GPU, TensorRT's objects crash
            trt = import_tensorrt(MODULES[::-1] if prefers_rtx else MODULES)
            packages.require_fit(trt, gpu)
            driver = ready_driver(gpu, settings.driver)
        except DeviceError as error:
            if demand := cls.required_by(model, settings):
                raise DeviceError(f"{demand} needs TensorRT on a GPU, but {error}") from error
            raise
        log.info("Running on %s, on %s.", trt, gpu.name)
        return cls(trt, gpu, driver)

    @classmethod
    def find_builder(cls, settings: RunSettings) -> "TensorRtRuntime":
        """Find what building alone needs: no driver package, and with TensorRT-RTX no GPU."""
        trt = import_tensorrt()
        try:
            gpu = find_gpu(settings.gpu_index)
        except DeviceError as error:
            if settings.device or not trt.is_rtx:
                raise DeviceError(f"{trt} needs the GPU to build for, but {error}") from None
            log.info("Building with %s and no GPU, since %s.", trt, first_sentence(error))
            return cls(trt)
        packages.require_fit(trt, gpu)
        return cls(trt, gpu)

    def check_conversion(self, model: OnnxFile, settings: RunSettings) -> None:
        trt, conversion = self.trt, settings.conversion
        precision = conversion.precision or model.precision
        on_dla = settings.dla_core is not None
        if uses_calibrator(conversion):
            trt.require_calibrators()
        elif conversion.recipe.base == "fp16" and not trt.has_strong_typing:
            raise InputError(f"{trt} cannot read --base fp16. Without it, a flag gives the same.")
        elif on_dla and precision == "fp32":
            raise InputError(
                f"{model.path}: DLA runs only FP16 and INT8, and this graph is FP32. "
                "Add --precision fp16."
            )
        elif on_dla and precision == "int8" and not trt.dla_takes_qdq:
            first = (
                "Start from the FP32 export, and add --precision int8 --calib IMAGES"
                if model.precision == "int8"
                else "Give --calib the images, and add"
            )
            raise InputError(
                f"{model.path}: {trt} runs no Q/DQ graph on the DLA, so this INT8 would run on "
                f"the GPU. {first} --calibrator entropy, for the INT8 that the DLA can run."
            )

    @property
    def int8_base(self) -> str:
        """Where flags set the precision, Q/DQ must be in FP32, and a flag lets the rest be FP16."""
        return "fp32" if self.trt.is_weakly_typed(needs_flags=False) else "fp16"

    def prepare(self, graph: OnnxFile, settings: RunSettings, progress: Progress) -> Artifact:
        return Artifact(graph, self, self.build(graph, settings, EngineTarget(), progress))

    def build(
        self, graph: OnnxFile, settings: RunSettings, target: EngineTarget, progress: Progress
    ) -> Engine:
        """Build the engine of a converted graph, or find the one that was built before."""
        wanted = settings.conversion
        if uses_calibrator(wanted):
            source = Buildable(graph, True, implicit_calibration(graph, settings))
        else:
            source = Buildable(graph, wanted.leaves_base_open and self.int8_base == "fp32")
        return obtain_engine(source, settings, self.trt, self.gpu, target, progress)

    def open(
        self,
        artifact: Artifact,
        settings: RunSettings,
        nms: Sequence[NmsSettings],
        for_latency: bool,
    ) -> Backend:
        model, file, gpu = artifact.model, artifact.engine, self.gpu
        assert file and gpu and self.driver
        graph = model if isinstance(model, OnnxFile) else None
        with closing_on_failure(self.driver(gpu)) as driver:
            loaded = LoadedEngine(self.trt, file, gpu, settings.plugins, settings.dla_core)
            network = TrtNetwork(driver, loaded, graph, settings, for_latency)
            # The record names the ONNX file, if there is one, and beside it the engine that ran.
            network.detector = replace(
                network.detector, path=str(model.path.absolute()), sha256=model.sha256
            )
            nms_gpu = None if settings.nms_device == "cpu" else gpu
            info = BackendInfo(
                name=self.trt.module.replace("_", "-"),
                version=self.trt.version,
                device=device_name(gpu),
                nms_device=nms_location(network.detector, gpu, nms_gpu),
                simulated=False,
                engine=EngineInfo(
                    path=str(file.path.absolute()),
                    sha256=file.sha256,
                    onnx_sha256=file.manifest.recipe.model_sha256 if file.manifest else None,
                    layers=count_precisions(network.layers),
                    dla=dla_use(network.layers),
                ),
            )
            backend = GpuBackend(driver, network, info, nms, settings.cuda_graph)
        backend.provenance = file.manifest.provenance if file.manifest else None
        return backend


RUNTIME = TensorRtRuntime
