"""Choose the runtime: the one that was asked for, or the best that this machine has.

What was asked for never falls back. Where the choice was left open, the log gives the reason.
"""

from trteval.backends.runtime import ModelFile, Runtime, runtime_named
from trteval.errors import DeviceError, InputError, first_sentence
from trteval.progress import log
from trteval.settings.runtime import RUNTIMES, RunSettings


def choose_runtime(model: ModelFile, settings: RunSettings) -> Runtime:
    if required := required_runtime(model, settings):
        return required.find(model, settings)
    *better, last = (
        kind
        for kind in map(runtime_named, automatic_runtimes())
        if not (kind.needs_gpu and settings.device == "cpu")
    )
    for kind in better:
        try:
            return kind.find(model, settings)
        except DeviceError as error:
            log.info("Not using %s, since %s.", kind.title, first_sentence(error))
    return last.find(model, settings)


def automatic_runtimes() -> list[str]:
    """Name the runtimes that `--backend auto` tries, the best first."""
    places = {name: place for name in RUNTIMES if (place := runtime_named(name).preference)}
    return sorted(places, key=places.__getitem__)


def automatic_runtime(simulates: bool) -> str:
    """Name the best runtime that simulates, or the best that does not."""
    return next(name for name in automatic_runtimes() if runtime_named(name).simulates == simulates)


def required_runtime(model: ModelFile, settings: RunSettings) -> type[Runtime] | None:
    """Find the runtime that the file or an option calls for. Calling for two is an error."""
    demands = {}
    for name in RUNTIMES:
        kind = runtime_named(name)
        kind.check_request(model, settings)
        if demand := kind.required_by(model, settings):
            demands[kind] = demand
        elif settings.backend == name:
            demands[kind] = f"--backend {name}"
    if len(demands) > 1:
        needs = "; ".join(f"{demand} needs {kind.title}" for kind, demand in demands.items())
        raise InputError(f"The options call for different runtimes: {needs}. Leave one out.")
    return next(iter(demands), None)
