"""Import TensorRT, and hold every difference between 8.5, 8.6, 10, 11 and TensorRT-RTX.

Enums are looked up by name, since their numbers move between versions.
"""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from trteval.backends.tensorrt.calibrator import Feed
from trteval.errors import SEE_DOCTOR, DeviceError, InputError

MODULES = ("tensorrt", "tensorrt_rtx")
_OLDEST = (8, 5)  # the first whose runtime API every later version has too
_OUT_OF_MEMORY = re.compile(r"out ?of ?memory|cudaErrorMemoryAllocation", re.IGNORECASE)
# trt.nptype fails with some versions of NumPy, and on types that NumPy lacks.
_DTYPES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16", "BOOL": "bool"}
DTYPE_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2, "int32": 4, "int64": 8}


def import_tensorrt(modules: Sequence[str] = MODULES) -> TensorRT:
    """The first of `modules` that is installed. One that is installed and broken is an error."""
    for name in modules:
        try:
            return TensorRT(import_module(name))
        except (ImportError, OSError) as error:
            if not (isinstance(error, ModuleNotFoundError) and error.name == name):
                raise DeviceError(
                    f"{name} is installed but cannot be imported ({error}). {SEE_DOCTOR}"
                ) from None
    raise DeviceError(
        f"TensorRT is not installed. {SEE_DOCTOR} To build with no GPU, pip install tensorrt-rtx."
    )


class TensorRT:
    """`api` is the module. No object of it may be made without a GPU, except RTX's builder."""

    def __init__(self, api: Any) -> None:
        self.api, self.module, self.version = api, api.__name__, str(api.__version__)
        self.is_rtx = self.module == "tensorrt_rtx"
        self.release = tuple(map(int, re.findall(r"\d+", self.version)[:2]))
        if not self.is_rtx and self.release < _OLDEST:
            raise DeviceError(f"TensorRT {self.version} is too old. Install 8.5 or later.")
        self.has_precision_flags = hasattr(api.BuilderFlag, "FP16")  # up to 10
        self.has_strong_typing = hasattr(api.NetworkDefinitionCreationFlag, "STRONGLY_TYPED")
        self.has_optimization_level = self.is_rtx or self.release >= (8, 6)
        self.dla_takes_qdq = not self.has_precision_flags  # up to 10, only a calibrator's INT8
        self.has_timing_cache = not self.is_rtx

    def __str__(self) -> str:
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.version}"

    def logger(self, sink: Callable[[str, str], None]) -> Any:
        """The process's one logger, which from now on hands each severity and message to `sink`.

        While a builder or a runtime exists, TensorRT ignores any other logger.
        """
        logger = _logger_of(self.api)
        logger.sink = sink
        return logger

    def load_plugins(self, logger: Any, libraries: Sequence[Path]) -> None:
        for library in libraries:
            try:
                ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)  # loading registers its plugins
            except OSError as error:
                raise InputError(f"{library}: this plugin library does not load: {error}") from None
        self.api.init_libnvinfer_plugins(logger, "")

    def is_weakly_typed(self, needs_flags: bool) -> bool:
        """Whether flags set the precision. 10 can do either, but DLA and calibrators need them."""
        return self.has_precision_flags and (needs_flags or not self.has_strong_typing)

    def create_network(self, builder: Any, needs_flags: bool) -> Any:
        flags = self.api.NetworkDefinitionCreationFlag
        if not self.has_strong_typing:
            return builder.create_network(1 << int(flags.EXPLICIT_BATCH))
        if self.has_precision_flags and not needs_flags:
            return builder.create_network(1 << int(flags.STRONGLY_TYPED))
        return builder.create_network(0)

    def allow_precisions(
        self, config: Any, network: Any, flags: Collection[str], keep_fp32: Collection[str]
    ) -> None:
        """For a weakly typed network: set FP16 or INT8, and hold the named tensors in FP32."""
        api = self.api
        for flag in flags:
            config.set_flag(getattr(api.BuilderFlag, flag))
        if "FP16" not in flags or not keep_fp32:
            return
        config.set_flag(api.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for index in range(network.num_layers):
            layer = network.get_layer(index)
            if layer.num_outputs and layer.get_output(0).name in keep_fp32:
                layer.precision = api.DataType.FLOAT
                layer.set_output_type(0, api.DataType.FLOAT)

    def require_calibrators(self) -> None:
        if not self.has_precision_flags:
            raise InputError(
                f"{self} has no calibrators, and reads no calibration cache. Give --calib the "
                "images, without --calibrator, and trteval writes INT8 into the graph."
            )

    def calibrator(self, class_name: str, feed: Feed) -> Any:
        """Keep the result until the build ends."""
        base = getattr(self.api, class_name)

        class Calibrator(base):  # type: ignore[misc, valid-type]
            def __init__(self) -> None:
                base.__init__(self)

            def get_batch_size(self) -> int:
                return 1  # the network's own shape holds the batch

            def get_batch(self, names: list[str]) -> list[int] | None:
                return feed.next_batch()

            def read_calibration_cache(self) -> bytes | None:
                return feed.read_cache()

            def write_calibration_cache(self, cache: memoryview) -> None:
                feed.write_cache(cache)

        return Calibrator()

    def set_optimization_level(self, config: Any, level: int) -> None:
        if not self.has_optimization_level:
            raise InputError(f"--opt-level needs TensorRT 8.6 or later, and this is {self}.")
        config.builder_optimization_level = level

    def target(self, config: Any, capability: int | None) -> None:
        """RTX builds for Ampere and later unless Turing is asked for. The others use their GPU."""
        if self.is_rtx and capability == 75:
            config.num_compute_capabilities = 1
            config.set_compute_capability(self.api.ComputeCapability.SM75, 0)

    def allow_capture(self, config: Any) -> None:
        """Keep RTX from allocating inside a call. No shape may then depend on the image."""
        if self.is_rtx and hasattr(self.api.BuilderFlag, "REQUIRE_USER_ALLOCATION"):
            config.set_flag(self.api.BuilderFlag.REQUIRE_USER_ALLOCATION)

    def use_dla(self, builder: Any, config: Any, core: int) -> None:
        cores = 0 if self.is_rtx else builder.num_DLA_cores
        if core >= cores:
            raise DeviceError(
                f"--dla-core {core}: {self} finds {cores} DLA cores here. DLA needs a Xavier or "
                "Orin that has one, and TensorRT up to 10.7 or from 11.4.1."
            )
        config.default_device_type = self.api.DeviceType.DLA
        config.DLA_core = core
        config.set_flag(self.api.BuilderFlag.GPU_FALLBACK)

    def watch_progress(self, config: Any, report: Callable[[int, int], None]) -> Any:
        """Report the outermost phase's steps. Keep the result until the build ends."""
        if not hasattr(self.api, "IProgressMonitor"):
            return None
        base = self.api.IProgressMonitor
        outermost: dict[str, int] = {}

        class Monitor(base):  # type: ignore[misc, valid-type]
            def __init__(self) -> None:
                base.__init__(self)

            def phase_start(
                self, phase_name: str, parent_phase: str | None, num_steps: int
            ) -> None:
                if not parent_phase:
                    outermost[phase_name] = num_steps
                    report(0, num_steps)

            def step_complete(self, phase_name: str, step: int) -> bool:
                if phase_name in outermost:
                    report(step + 1, outermost[phase_name])
                return True

            def phase_finish(self, phase_name: str) -> None:
                outermost.pop(phase_name, None)

        config.progress_monitor = monitor = Monitor()
        return monitor

    def create_context(self, engine: Any) -> tuple[Any, Any]:
        """An execution context, or None, and the configuration that must outlive it.

        By default RTX starts on slow general kernels, and compiles for the real shape in the
        background. A CUDA graph would keep the slow ones for good, so it compiles at once.
        """
        if not self.is_rtx:
            return engine.create_execution_context(), None
        config = engine.create_runtime_config()
        eager = self.api.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = eager
        return engine.create_execution_context(config), config

    def profile(self, context: Any, report: Callable[[str, float], None]) -> Any:
        """Have each later call report its layers' times. Keep the result with the context."""
        base = self.api.IProfiler

        class Profiler(base):  # type: ignore[misc, valid-type]
            def __init__(self) -> None:
                base.__init__(self)

            def report_layer_time(self, layer_name: str, ms: float) -> None:
                report(layer_name, ms)

        context.profiler = profiler = Profiler()
        return profiler

    def can_capture(self, context: Any, stream: int) -> bool:
        """TensorRT-RTX may allocate or compile inside a call, which a CUDA graph cannot hold."""
        return not hasattr(context, "is_stream_capturable") or context.is_stream_capturable(stream)


@functools.cache
def _logger_of(api: Any) -> Any:
    base = api.ILogger

    class Logger(base):  # type: ignore[misc, valid-type]
        sink: Callable[[str, str], None]

        def __init__(self) -> None:
            base.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            self.sink(severity.name, message)

    return Logger()


def dtype_name(data_type: Any) -> str:
    return _DTYPES.get(data_type.name, str(data_type.name).lower())


def is_out_of_memory(messages: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(messages))
