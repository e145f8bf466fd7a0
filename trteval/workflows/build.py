"""`trteval build`."""

from pathlib import Path

from typing_extensions import Unpack

from trteval.backends.tensorrt.runtime import TensorRtRuntime
from trteval.backends.tensorrt.store import Engine, EngineTarget
from trteval.errors import InputError
from trteval.preparation.conversion import convert
from trteval.preparation.models import load_graph, warn_of_conversion, warn_of_faults
from trteval.preparation.prepare import check_request
from trteval.progress import Progress, log, silent
from trteval.system.files import PathLike, check_target
from trteval.workflows.arguments import optional_path, run_settings
from trteval.workflows.keywords import BuildOptions
from trteval.workflows.verb import verb


@verb
def build(
    model: PathLike,
    *,
    device: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[BuildOptions],
) -> Engine:
    """Build a TensorRT engine, or return the one that the same recipe has made before.

    The arguments are the options of `trteval build`; `workspace` is in MiB. Raises `TrtevalError`
    when it cannot run.
    """
    if device == "cpu":
        raise InputError("--device cpu: an engine is built for a GPU. Leave the option out.")
    settings, target = run_settings(options, device=device), optional_path(out)
    source = load_graph(Path(model), "build", settings)
    warn_of_faults(source)
    if target:
        check_target(target, overwrite=True, inputs=[Path(model), *source.weight_files])
    check_request(source, settings)
    builder = TensorRtRuntime.find_builder(settings)
    builder.check_conversion(source, settings)
    graph = convert(source, settings, builder.int8_base, None, progress)
    engine = builder.build(graph, settings, EngineTarget(target, overwrite), progress)
    warn_of_conversion(engine.manifest.provenance, engine.manifest.recipe.precision)
    if engine.manifest.retried:
        log.warning("%s", engine.manifest.retried)
    return engine
