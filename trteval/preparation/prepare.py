"""Turn a model and its settings into the files to run. Every verb that runs one comes here."""

from trteval.backends.runtime import Artifact, ModelFile
from trteval.backends.tensorrt.calibration import uses_calibrator
from trteval.errors import InputError
from trteval.model.describe import fix_input
from trteval.model.graph_nms import find_graph_nms
from trteval.model.onnx_file import OnnxFile
from trteval.preparation.choice import choose_runtime, required_runtime
from trteval.preparation.conversion import changes, convert
from trteval.progress import Progress
from trteval.quantization.float_model import FloatModel
from trteval.quantization.prepare import require_convertible
from trteval.quantization.search import Tuning
from trteval.quantization.selection import held_in_float
from trteval.settings.conversion import NEEDS_CALIBRATION
from trteval.settings.runtime import RunSettings


def check_request(model: ModelFile, settings: RunSettings) -> None:
    """Refuse the settings that cannot apply to this model, on any machine."""
    required_runtime(model, settings)
    if not isinstance(model, OnnxFile):
        return
    fix_input(model, settings.batch, settings.imgsz)
    conversion = settings.conversion
    if changes(model, conversion):
        require_convertible(model)
        if conversion.precision == "int8" and conversion.calib is None:
            raise InputError(NEEDS_CALIBRATION)
        held_in_float(model, conversion.recipe.keep_float)


def require_measurable(model: ModelFile, settings: RunSettings) -> None:
    """Refuse an INT8 whose harm cannot be measured, before any other model has run."""
    conversion = settings.conversion
    is_our_int8 = conversion.calibrates and not uses_calibrator(conversion)
    if is_our_int8 and isinstance(model, OnnxFile) and find_graph_nms(model.proto.graph):
        FloatModel(model, settings.imgsz, settings.preprocessing)


def prepare(
    model: ModelFile, settings: RunSettings, progress: Progress, tuning: Tuning | None = None
) -> Artifact:
    """Choose the runtime, and then convert and build as far as it needs."""
    check_request(model, settings)
    if not isinstance(model, OnnxFile):
        return Artifact(model, choose_runtime(model, settings))
    runtime = choose_runtime(model, settings)
    runtime.check_conversion(model, settings)
    graph = convert(model, settings, runtime.int8_base, tuning, progress)
    return runtime.prepare(graph, settings, progress)
