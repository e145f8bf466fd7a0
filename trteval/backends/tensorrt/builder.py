"""Turn an ONNX file into an engine, in the child process that `supervisor.py` starts.

What it prints is the build log.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from trteval.backends.tensorrt.calibration import CALIBRATORS, ImplicitCalibration
from trteval.backends.tensorrt.calibrator import Feed
from trteval.backends.tensorrt.layers import (
    PLAN_HEADING,
    Layer,
    inspect_layers,
    parse_logged_layers,
)
from trteval.backends.tensorrt.manifest import Tensor
from trteval.backends.tensorrt.versions import TensorRT, dtype_name, import_tensorrt
from trteval.errors import DeviceError, InputError
from trteval.progress import Progress
from trteval.settings.runtime import BuildSettings
from trteval.system.files import writing

MODEL, ENGINE = "model.onnx", "model.engine"
BUILDING = "Building the engine"


@dataclass(frozen=True, kw_only=True)
class Job:
    """`flags` and `keep_fp32` apply only where TensorRT does not take types from the graph."""

    module: str
    image: str  # the input that has `shape`. Any other takes each image's width and height.
    shape: tuple[int, int, int, int]
    flags: list[str]
    keep_fp32: list[str]
    needs_flags: bool
    fixed_shapes: bool  # no tensor's shape depends on the image's content
    build: BuildSettings
    dla_core: int | None
    plugins: Sequence[Path]
    capability: int | None  # None when there is no GPU
    calibration: ImplicitCalibration | None = field(repr=False)
    timing_cache: bytes = field(repr=False)


@dataclass
class Built:
    tensors: list[Tensor] = field(default_factory=list)  # the input, then the outputs
    layers: list[Layer] = field(default_factory=list)
    logged_layers: list[Layer] = field(default_factory=list)  # known even with no GPU
    timing_cache: bytes = b""
    calibration_cache: bytes = b""
    timing_cache_refused: bool = False
    load_failure: str | None = None


class BuildError(InputError):
    """TensorRT read the graph, and found no way to build it."""


def build_engine(job: Job, folder: Path, progress: Progress) -> Built:
    """From the file MODEL in `folder` to the file ENGINE there."""
    return _Build(job, folder, progress).run()


class _Build:
    def __init__(self, job: Job, folder: Path, progress: Progress) -> None:
        self.job, self.folder, self.progress, self.built = job, folder, progress, Built()
        self.errors: list[str] = []

    def run(self) -> Built:
        job, trt = self.job, import_tensorrt([self.job.module])
        print(trt, job, sep="\n")
        self.logger = trt.logger(self._log)
        trt.load_plugins(self.logger, job.plugins)
        try:
            builder = trt.api.Builder(self.logger)
        except TypeError:  # how the bindings report a null pointer
            raise DeviceError(f"{trt} could not start:\n{self._reasons()}") from None
        network = trt.create_network(builder, job.needs_flags)
        parser = trt.api.OnnxParser(network, self.logger)  # kept, since it owns the weights
        if not parser.parse((self.folder / MODEL).read_bytes()):
            self.errors = [
                str(parser.get_error(n)) for n in range(parser.num_errors)
            ] or self.errors
            raise InputError(f"{trt} cannot read this graph:\n{self._reasons()}")

        config = self._configure(trt, builder, network)
        cache = self._attach_timing_cache(config) if trt.has_timing_cache else None
        monitor = trt.watch_progress(config, partial(self.progress, BUILDING))
        with self._calibrating(trt, config):
            plan = builder.build_serialized_network(network, config)
        del monitor
        if plan is None:
            raise BuildError(f"{trt} could not build an engine:\n{self._reasons()}")
        with writing(self.folder):
            (self.folder / ENGINE).write_bytes(memoryview(plan))
        self.built.timing_cache = (
            job.timing_cache if cache is None else bytes(memoryview(cache.serialize()))
        )

        tensors = [self._inputs(network)[0], *map(network.get_output, range(network.num_outputs))]
        self.built.tensors = [Tensor(t.name, dtype_name(t.dtype), list(t.shape)) for t in tensors]
        if job.capability:
            self._inspect(trt, plan)
        return self.built

    def _configure(self, trt: TensorRT, builder: Any, network: Any) -> Any:
        job, api, config = self.job, trt.api, builder.create_builder_config()
        config.clear_flag(api.BuilderFlag.TF32)  # on by default; it rounds FP32 to 10 bits
        config.profiling_verbosity = api.ProfilingVerbosity.DETAILED  # records the layers' types
        trt.target(config, job.capability)
        if job.fixed_shapes:
            trt.allow_capture(config)
        if job.build.workspace is not None:
            config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, job.build.workspace << 20)
        if job.build.opt_level is not None:
            trt.set_optimization_level(config, job.build.opt_level)
        if job.dla_core is not None:
            trt.use_dla(builder, config, job.dla_core)
        if trt.is_weakly_typed(job.needs_flags):
            trt.allow_precisions(config, network, job.flags, set(job.keep_fp32))

        image, *sizes = self._inputs(network)
        if any(-1 in list(tensor.shape) for tensor in (image, *sizes)):
            # Any batch up to the one asked for. DLA takes one shape only.
            flexible = image.shape[0] == -1 and job.dla_core is None
            smallest = (1, *job.shape[1:]) if flexible else job.shape
            profile = builder.create_optimization_profile()
            profile.set_shape(image.name, smallest, job.shape, job.shape)
            for tensor in sizes:
                most = (job.shape[0], 2)
                profile.set_shape(tensor.name, (smallest[0], 2), most, most)
            if config.add_optimization_profile(profile) < 0:
                raise InputError(f"{trt} refuses the shape {job.shape}:\n{self._reasons()}")
            if job.calibration:
                whole = builder.create_optimization_profile()
                whole.set_shape(image.name, job.shape, job.shape, job.shape)
                config.set_calibration_profile(whole)
        return config

    def _inputs(self, network: Any) -> list[Any]:
        """List them with the image first."""
        inputs = map(network.get_input, range(network.num_inputs))
        return sorted(inputs, key=lambda tensor: tensor.name != self.job.image)

    @contextmanager
    def _calibrating(self, trt: TensorRT, config: Any) -> Iterator[None]:
        if not (calibration := self.job.calibration):
            yield
            return
        with closing(Feed(calibration, self.job.shape, self.progress)) as feed:
            calibrator = trt.calibrator(CALIBRATORS[calibration.kind][0], feed)
            config.int8_calibrator = calibrator
            yield
        self.built.calibration_cache = feed.written_cache

    def _attach_timing_cache(self, config: Any) -> Any:
        for stored in (self.job.timing_cache, b""):
            cache = config.create_timing_cache(stored)
            if cache is not None and config.set_timing_cache(cache, False):
                self.errors.clear()
                return cache
            self.built.timing_cache_refused = True
        return None

    def _inspect(self, trt: TensorRT, plan: Any) -> None:
        runtime = trt.api.Runtime(self.logger)
        if self.job.dla_core is not None:
            runtime.DLA_core = self.job.dla_core
        engine = runtime.deserialize_cuda_engine(plan)
        if engine is not None:
            self.built.layers = inspect_layers(trt, engine)
        elif trt.is_rtx:  # it builds for its own list of GPUs, which may not have this one
            self.built.load_failure = self._reasons()
        else:
            raise DeviceError(f"{trt} cannot load the engine that it built:\n{self._reasons()}")
        del engine  # before its runtime

    def _log(self, severity: str, message: str) -> None:
        if is_plan := message.startswith(PLAN_HEADING):
            self.built.logged_layers = parse_logged_layers(message)
        if is_plan or severity != "VERBOSE":
            print(f"[{severity}] {message}")
        if severity.endswith("ERROR"):
            self.errors.append(message.strip())

    def _reasons(self) -> str:
        lines = (line.strip() for error in self.errors for line in error.splitlines())
        reasons = [line for line in dict.fromkeys(lines) if line]
        if not self.job.capability:  # RTX adds to every error that it found no driver
            reasons = [line for line in reasons if "cudaError 35" not in line]
        shown = reasons if len(reasons) <= 6 else [*reasons[:3], "...", *reasons[-2:]]
        return "\n".join(shown) or "It gave no reason."
