"""Turn a model and its settings into the files to run. Every verb that runs one comes here."""

from trteval.backends.runtime import Artifact, ModelFile
from trteval.errors import InputError
from trteval.model.describe import fix_input, refuse_other_tasks
from trteval.model.onnx_file import OnnxFile
from trteval.preparation.choice import choose_runtime, required_runtime
from trteval.preparation.conversion import changes, convert
from trteval.progress import Progress
from trteval.quantization.prepare import require_float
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
        require_float(model)
        if conversion.precision == "int8" and conversion.calib is None:
            raise InputError(NEEDS_CALIBRATION)
        held_in_float(model, conversion.recipe.keep_float)


def prepare(
    model: ModelFile, settings: RunSettings, progress: Progress, tuning: Tuning | None = None
) -> Artifact:
    """Choose the runtime, and then convert and build as far as it needs."""
    check_request(model, settings)
    if not isinstance(model, OnnxFile):
        return Artifact(model, choose_runtime(model, settings))
    refuse_other_tasks(model)
    runtime = choose_runtime(model, settings)
    runtime.check_conversion(model, settings)
    graph = convert(model, settings, runtime.int8_base, tuning, progress)
    return runtime.prepare(graph, settings, progress)
