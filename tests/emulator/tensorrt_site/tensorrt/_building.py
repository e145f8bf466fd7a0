"""The builder and its configuration."""

import os
import signal
import time

import onnx

from trteval.model.graph import conv_precisions

from . import _base
from ._base import (
    _RTX,
    _SINCE_8_6,
    _SINCE_10,
    _SINCE_11,
    BuilderFlag,
    DeviceType,
    ILogger,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    ProfilingVerbosity,
    _Buffer,
    _Dims,
    _fault,
    _logger_for,
    _only_since_8_5,
    _pack,
    _Strict,
    _typed,
)
from ._calibrating import _calibrate
from ._compiling import compiled, layers_of, real_layers
from ._network import INetworkDefinition

if _SINCE_10:

    class IProgressMonitor:
        def phase_start(self, phase_name: str, parent_phase: str, num_steps: int): ...
        def step_complete(self, phase_name: str, step: int): ...
        def phase_finish(self, phase_name: str): ...


class IOptimizationProfile(_Strict):
    __slots__ = ("_names", "_shapes")

    def set_shape(self, input: str, min: _Dims, opt: _Dims, max: _Dims):
        self._names = {*getattr(self, "_names", ()), input}
        if len(opt) == 4:  # the image's
            self._shapes = [min, opt, max]


class ITimingCache(_Strict):
    __slots__ = ("_content",)

    def serialize(self):
        return memoryview((self._content or b"timings") + b"+")


class IBuilderConfig(_Strict):
    __slots__ = (
        *("DLA_core", "default_device_type", "profiling_verbosity"),
        *["builder_optimization_level"] * _SINCE_8_6,
        *["progress_monitor" if _SINCE_10 else "max_workspace_size"],
        *["int8_calibrator"] * (not _SINCE_11),
        *["num_compute_capabilities"] * _RTX,
        *("_calibration_shape", "_flags", "_profiled", "_profiles", "_workspace"),
    )

    if not _SINCE_11:

        def set_calibration_profile(self, profile: IOptimizationProfile):
            self._calibration_shape = profile._shapes[1]

    if _RTX:

        def set_compute_capability(self, compute_capability: _base.ComputeCapability, index: int):
            return index < self.num_compute_capabilities

    def set_flag(self, flag: BuilderFlag):
        self._flags.add(flag.name)

    def clear_flag(self, flag: BuilderFlag):
        self._flags.discard(flag.name)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int):
        self._workspace = pool_size

    def add_optimization_profile(self, profile: IOptimizationProfile):
        self._profiles.append(profile._shapes)
        self._profiled = profile._names
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache: _Buffer):
        cache = ITimingCache()
        cache._content = serialized_timing_cache
        return cache

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool):
        return not cache._content or cache._content.startswith(b"timings")


_only_since_8_5(IBuilderConfig, "set_memory_pool_limit")


class Builder(_Strict):
    __slots__ = ("__weakref__", "_logger")
    if not _SINCE_11:
        platform_has_fast_int8 = property(lambda self: not _fault("Nano"))
    num_DLA_cores = property(lambda self: 2)

    @_typed
    def __init__(self, logger: ILogger):
        self._logger = _logger_for(self, logger)

    def create_network(self, flags: int):
        given = {flag.name for flag in NetworkDefinitionCreationFlag if flags >> flag & 1}
        assert len(given) == flags.bit_count(), "an unknown network flag"
        assert _SINCE_10 or "EXPLICIT_BATCH" in given, "the ONNX parser needs an explicit batch"
        network = INetworkDefinition()
        network._strong = _SINCE_11 or "STRONGLY_TYPED" in given
        return network

    def create_builder_config(self):
        config = IBuilderConfig()
        config._flags, config._profiles, config._workspace = {"TF32"}, [], None
        config.profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
        return config

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig):
        self._logger.log(ILogger.Severity.INFO, "Timing tactics.")
        if monitor := getattr(config, "progress_monitor", None):
            monitor.phase_start("Building", None, 2)
            monitor.phase_start("Tactics", "Building", 9)
            assert monitor.step_complete("Tactics", 8) and monitor.step_complete("Building", 0)
            monitor.phase_finish("Building")
        for name, number in (("crash", signal.SIGSEGV), ("killed", signal.SIGKILL)):
            if _fault(name):
                signal.raise_signal(number)
        time.sleep(60 * _fault("slow"))
        if reason := self._objection(network, config):
            return self._logger._error(reason)

        allowed = {"FP32", *config._flags, *["FP16", "INT8"] * network._strong}
        graph = [(name, kind.upper()) for name, kind in conv_precisions(network._model)]
        calibration = None
        if calibrator := getattr(config, "int8_calibrator", None):
            assert "INT8" in config._flags and not network._strong
            shape = getattr(config, "_calibration_shape", network.get_input(0).shape)
            calibration = _calibrate(calibrator, network._model, shape)
            graph = [(name, "INT8") for name, _ in graph]
        graph = [(n, k if k in allowed and not _fault("fp32") else "FP32") for n, k in graph]
        # Up to 10 the DLA takes no Q/DQ, and all such layers fall back to the GPU without a word.
        dla_can = not _fault("no DLA") and (_SINCE_11 or not _scales(network))
        shape = config._profiles[0][1] if config._profiles else network.get_input(0).shape
        is_half = any(kind == "FP16" for _, kind in graph)
        layers = real_layers(network._model, shape, "FP16" if is_half else "FP32")
        header = {
            "calibration": calibration,
            "gpu": os.environ["DOUBLE_GPU"],
            "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "strong": network._strong,
            "flags": sorted(config._flags),
            "profiles": config._profiles,
            "workspace": getattr(config, "max_workspace_size", config._workspace),
            "level": getattr(config, "builder_optimization_level", None),
            "dla": getattr(config, "DLA_core", None),
            "held": [layer._node.output[0] for layer in network._layers if layer._output_type],
            "detailed": config.profiling_verbosity == ProfilingVerbosity.DETAILED,
            "layers": layers or layers_of(graph, hasattr(config, "DLA_core") and dla_can),
        }
        return memoryview(_pack(header, compiled(network._model).SerializeToString()))

    def _objection(self, network, config):
        dla = getattr(config, "default_device_type", None) == DeviceType.DLA
        scales = _scales(network)
        open_ended = any(layer._node.op_type == "NonMaxSuppression" for layer in network._layers)
        objections = {
            "Error Code 2: OutOfMemory (no further information)": _fault("memory"),
            "dynamic inputs, but no profile": any(
                -1 in one.shape and one.name not in getattr(config, "_profiled", ())
                for one in map(network.get_input, range(network.num_inputs))
            ),
            "precision flags on a strongly typed network": (
                network._strong and {"FP16", "INT8"} & config._flags
            ),
            "Q/DQ without the INT8 flag": scales
            and not network._strong
            and "INT8" not in config._flags,
            "Could not infer output types for operation: dequantize": (
                _fault("Orin") and onnx.TensorProto.FLOAT16 in scales
            ),
            "a shape depends on the data, and no allocation is allowed": (
                open_ended and "REQUIRE_USER_ALLOCATION" in config._flags
            ),
            "DLA needs weak typing here": dla and network._strong and not _SINCE_11,
            "a layer cannot run on DLA": dla and "GPU_FALLBACK" not in config._flags,
        }
        return next((reason for reason, applies in objections.items() if applies), None)


def _scales(network):
    """The types of the Q/DQ scales."""
    graph = network._model.graph
    names = {node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"}
    return {tensor.data_type for tensor in graph.initializer if tensor.name in names}
