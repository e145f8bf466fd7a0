"""`trteval build`."""

from pathlib import Path

from typing_extensions import Unpack

from trteval.engine.store import Engine, EngineTarget
from trteval.errors import InputError
from trteval.progress import Progress, log, silent
from trteval.runtime.models import load_graph, warn_of_conversion, warn_of_faults
from trteval.runtime.prepare import prepare
from trteval.system.files import PathLike, check_target
from trteval.workflows.arguments import optional_path, require_known, run_settings
from trteval.workflows.keywords import BuildOptions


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
    require_known(options, BuildOptions)
    if device == "cpu":
        raise InputError("--device cpu: an engine is built for a GPU. Leave the option out.")
    settings, target = run_settings(options, device=device), optional_path(out)
    source = load_graph(Path(model), "build", settings)
    warn_of_faults(source)
    if target:
        check_target(target, overwrite=True, inputs=[Path(model), *source.weight_files])
    engine = prepare(source, settings, progress, only_build=EngineTarget(target, overwrite)).built
    assert engine
    warn_of_conversion(engine.manifest.provenance, engine.manifest.recipe.precision)
    if engine.manifest.retried:
        log.warning("%s", engine.manifest.retried)
    return engine
