"""What a verb asks of the builder and the runtime, from its keyword arguments."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from trteval.cuda.choose import DRIVERS
from trteval.cuda.gpus import Gpu, find_gpu
from trteval.engine.store import BuildOptions
from trteval.errors import InputError, require_choice
from trteval.workflows.arguments import (
    BuildArguments,
    PrecisionArguments,
    RuntimeArguments,
    only,
    preprocessing,
)
from trteval.workflows.precision import PrecisionOptions

_CHOICES = {
    "backend": ("auto", "tensorrt", "onnxruntime"),
    "nms_device": ("auto", "cpu", "cuda"),
    "driver": ("auto", *DRIVERS),
}


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    """`build` also holds the batch and size for a backend that builds nothing.

    `for_latency` gives one batch the whole machine, and an engine's smallest batch by default.
    """

    backend: str = "auto"
    device: str | None = None
    nms_device: str = "auto"
    driver: str = "auto"
    cuda_graph: bool = True
    threads: int | None = None
    for_latency: bool = False
    build: BuildOptions = field(default_factory=BuildOptions)
    precision: PrecisionOptions = field(default_factory=PrecisionOptions)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            require_choice(f"--{name.replace('_', '-')}", getattr(self, name), choices)
        if self.threads is not None and self.threads < 1:
            raise InputError("--threads must be at least 1.")
        if self.device != "cpu":
            gpu_index(self.device)

    @property
    def needs_gpu(self) -> bool:
        return self.device not in (None, "cpu")

    def find_gpu(self) -> Gpu:
        return find_gpu(gpu_index(self.device) if self.needs_gpu else 0)


def gpu_index(device: str | None) -> int:
    if match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", device or "cuda"):
        return int(match[1] or 0)
    raise InputError(f"--device must be cpu, cuda or cuda:N, not {device!r}.")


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
