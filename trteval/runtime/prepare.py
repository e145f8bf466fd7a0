"""Turn a model and its settings into the files to run. Every verb that runs one comes here."""

from dataclasses import dataclass
from functools import cached_property

from trteval.engine.file import EngineFile, read_engine
from trteval.engine.store import Engine, EngineTarget, obtain_engine
from trteval.engine.versions import TensorRT
from trteval.errors import InputError
from trteval.model.describe import fix_input, refuse_other_tasks
from trteval.model.onnx_file import OnnxFile, declared_shape
from trteval.progress import Progress
from trteval.quantization.prepare import require_float
from trteval.quantization.search import Tuning
from trteval.quantization.selection import held_in_float
from trteval.runtime.choice import Runtime, choose_builder, choose_runtime, needs_tensorrt
from trteval.runtime.conversion import changes, convert, uses_calibrator
from trteval.runtime.models import ModelFile
from trteval.settings.conversion import NEEDS_CALIBRATION
from trteval.settings.runtime import BuildSettings, RunSettings


@dataclass(frozen=True)
class Artifact:
    """`model` is the converted graph, or the file as given. `built` is that graph's engine."""

    model: ModelFile
    runtime: Runtime
    built: Engine | None = None

    @cached_property
    def engine(self) -> EngineFile | None:
        if isinstance(self.model, EngineFile):
            return self.model
        return read_engine(self.built.path) if self.built else None


def check_request(model: ModelFile, settings: RunSettings) -> None:
    """Refuse the settings that cannot apply to this model, on any machine."""
    conversion, demand = settings.conversion, needs_tensorrt(model, settings)
    if demand and (settings.device == "cpu" or settings.backend == "onnxruntime"):
        raise InputError(
            f"{demand} needs TensorRT on a GPU. For the CPU, give an ONNX file, "
            "--backend onnxruntime and none of TensorRT's options."
        )
    if settings.rect and (
        demand or not isinstance(model, OnnxFile) or declared_shape(model.input)[2:] != [None, None]
    ):
        raise InputError(
            f"{model.path}: --rect runs an ONNX file whose height and width are symbolic, on ONNX "
            "Runtime. Export it with --dynamic, and leave TensorRT's options out."
        )
    if isinstance(model, OnnxFile):
        fix_input(model, settings.batch, settings.imgsz)
        if changes(model, conversion):
            require_float(model)
            if conversion.precision == "int8" and conversion.calib is None:
                raise InputError(NEEDS_CALIBRATION)
            held_in_float(model, conversion.recipe.keep_float)
            if uses_calibrator(conversion) and (flags := conversion.int8_flags - {"--samples"}):
                raise InputError(f"{min(flags)} is for trteval's own INT8, and not TensorRT's.")
    elif conversion.precision:
        raise InputError(
            f"{model.path}: an engine has the precision that it was built with. Leave "
            "--precision out, or give its ONNX file."
        )
    elif settings.build != BuildSettings():
        raise InputError(
            f"{model.path}: it is built already, so --workspace, --opt-level and --timing-cache "
            "cannot apply. Leave them out, or give its ONNX file."
        )


def check_builder(model: OnnxFile, settings: RunSettings, trt: TensorRT) -> None:
    """Refuse what this TensorRT cannot build, before minutes of calibration."""
    conversion = settings.conversion
    precision = conversion.precision or model.precision
    if uses_calibrator(conversion):
        trt.require_calibrators()
    elif conversion.recipe.base == "fp16" and not trt.has_strong_typing:
        raise InputError(f"{trt} cannot read --base fp16. Without it, a flag gives the same.")
    elif settings.dla_core is not None and precision == "fp32":
        raise InputError(
            f"{model.path}: DLA runs only FP16 and INT8, and this graph is FP32. "
            "Add --precision fp16."
        )
    elif settings.dla_core is not None and precision == "int8" and not trt.dla_takes_qdq:
        first = (
            "Start from the FP32 export, and add --precision int8 --calib IMAGES"
            if model.precision == "int8"
            else "Give --calib the images, and add"
        )
        raise InputError(
            f"{model.path}: {trt} runs no Q/DQ graph on the DLA, so this INT8 would run on the "
            f"GPU. {first} --calibrator entropy, for the INT8 that the DLA can run."
        )


def prepare(
    model: ModelFile,
    settings: RunSettings,
    progress: Progress,
    *,
    tuning: Tuning | None = None,
    only_build: EngineTarget | None = None,
) -> Artifact:
    """Convert and build as needed. With `only_build`, the engine need not be able to run here."""
    check_request(model, settings)
    if isinstance(model, EngineFile):
        return Artifact(model, choose_runtime(model, settings))
    if not only_build:
        refuse_other_tasks(model)
    runtime = choose_builder(settings) if only_build else choose_runtime(model, settings)
    if runtime.trt:
        check_builder(model, settings, runtime.trt)
    source = convert(model, settings, runtime.trt, tuning, progress)
    if not runtime.trt:
        return Artifact(source.model, runtime)
    target = only_build or EngineTarget()
    built = obtain_engine(source, settings, runtime.trt, runtime.gpu, target, progress)
    return Artifact(source.model, runtime, built)
