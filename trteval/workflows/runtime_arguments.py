"""From a verb's keyword arguments to the options of the builder and the runtime."""

from pathlib import Path

from trteval.engine.store import BuildOptions
from trteval.workflows.arguments import (
    BuildArguments,
    PrecisionArguments,
    RuntimeArguments,
    only,
    preprocessing,
)
from trteval.workflows.precision import PrecisionOptions
from trteval.workflows.runtime import RuntimeOptions


def build_options(arguments: BuildArguments, batch: int | None) -> BuildOptions:
    timing_cache = arguments.get("timing_cache")
    return BuildOptions(
        **only(arguments, "imgsz", "opt_level", "dla_core"),
        batch=batch,
        workspace_mib=arguments.get("workspace"),
        plugins=[str(Path(plugin).absolute()) for plugin in arguments.get("plugins", ())],
        timing_cache=None if timing_cache is None else Path(timing_cache),
    )


def runtime_options(
    arguments: RuntimeArguments, batch: int | None, for_latency: bool = False
) -> RuntimeOptions:
    return RuntimeOptions(
        **only(arguments, "backend", "device", "nms_device", "driver", "cuda_graph", "threads"),
        for_latency=for_latency,
        build=build_options(arguments, batch),
        precision=PrecisionOptions(
            **only(arguments, *PrecisionArguments.__annotations__),
            preprocessing=preprocessing(arguments),
        ),
    )
