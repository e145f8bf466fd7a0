"""A strict double of TensorRT that computes with ONNX Runtime.

It has only the names that trteval uses, and only those that the version in DOUBLE_TENSORRT has;
tests/engine/test_bindings.py holds each to NVIDIA's real bindings. Annotated argument types are
enforced, and so are slots. DOUBLE_FAULT makes it fail in one of the ways that TensorRT does.
"""

import contextlib
import enum
import functools
import inspect
import json
import os
import signal
import struct
import time
import traceback
from pathlib import Path

import numpy as np
import onnx

from tests.emulator import libcuda
from tests.emulator.device import Device, Stream, view
from tests.emulator.inference import enqueue_inference
from trteval.model.edit import copy_of
from trteval.model.graph import conv_precisions
from trteval.model.session import Session

__version__ = os.environ["DOUBLE_TENSORRT"] + ".0"
_VERSION = (*map(int, os.environ["DOUBLE_TENSORRT"].split(".")), 0)
_SINCE_8_6, _SINCE_10, _SINCE_11 = _VERSION >= (8, 6), _VERSION >= (10,), _VERSION >= (11,)
_IN_BUILDER = any(frame.name == "build_engine" for frame in traceback.extract_stack())
_Buffer = bytes | memoryview
_Dims = tuple | list
_MOST_ROWS = 8000  # of an output whose length depends on the image


def _enum(name, members):
    """The numbers mean nothing, so code that depends on them fails."""
    return enum.IntEnum(name, members, start=_VERSION[0] % 7)


_FLAGS = "" if _SINCE_11 else "FP16 INT8 PREFER_PRECISION_CONSTRAINTS"
BuilderFlag = _enum("BuilderFlag", f"TF32 GPU_FALLBACK {_FLAGS}")
NetworkDefinitionCreationFlag = _enum(
    "NetworkDefinitionCreationFlag",
    "EXPLICIT_BATCH " * (not _SINCE_11) + "STRONGLY_TYPED" * _SINCE_10,
)
DataType = _enum("DataType", "FLOAT HALF INT8 INT32 BOOL" + " BF16" * _SINCE_10)
DeviceType = _enum("DeviceType", "GPU DLA")
LayerInformationFormat = _enum("LayerInformationFormat", "JSON")
MemoryPoolType = _enum("MemoryPoolType", "WORKSPACE")
ProfilingVerbosity = _enum("ProfilingVerbosity", "LAYER_NAMES_ONLY DETAILED")
TensorFormat = _enum("TensorFormat", "LINEAR CHW4")
TensorIOMode = _enum("TensorIOMode", "INPUT OUTPUT")
_TYPES = {1: DataType.FLOAT, 10: DataType.HALF, 6: DataType.INT32}


def _fault(name):
    return os.environ.get("DOUBLE_FAULT") == name


def _typed(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*arguments):
        for name, value in signature.bind(*arguments).arguments.items():
            if name != "self" and not isinstance(value, signature.parameters[name].annotation):
                raise TypeError(f"{function.__name__}(): incompatible argument {name}={value!r}")
        return function(*arguments)

    return checked


class _Strict:
    __slots__ = ()

    def __init_subclass__(cls):
        for name, value in list(vars(cls).items()):
            if inspect.isfunction(value) and not name.startswith("_"):
                setattr(cls, name, _typed(value))


class ILogger:
    Severity = _enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")

    def __init__(self):
        self._error = lambda message: self.log(self.Severity.ERROR, message)

    def log(self, severity: Severity, msg: str):
        raise NotImplementedError


if _SINCE_10:

    class IProgressMonitor:
        def phase_start(self, phase_name: str, parent_phase: str, num_steps: int): ...
        def step_complete(self, phase_name: str, step: int): ...
        def phase_finish(self, phase_name: str): ...


if not _SINCE_11:

    class IInt8EntropyCalibrator2:
        _word = "EntropyCalibration2"

        def get_batch_size(self): ...
        def get_batch(self, names: list): ...
        def read_calibration_cache(self): ...
        def write_calibration_cache(self, cache: _Buffer): ...

    class IInt8MinMaxCalibrator(IInt8EntropyCalibrator2):
        _word = "MinMaxCalibration"

    if _IN_BUILDER and os.environ.get("DOUBLE_CALIBRATES"):
        libcuda.load()
        libcuda.device = Device({})


def _calibrate(calibrator, model, shape):
    """As TensorRT does, it takes an exception for the end of the data. Ranges are maxima."""
    header = "TRT-{}{:02}00-{}".format(*_VERSION[:2], calibrator._word)
    if (cache := calibrator.read_calibration_cache()) and cache.decode().split()[0] == header:
        return {"cache": cache.decode()}
    assert calibrator.get_batch_size() == 1
    image, model = model.graph.input[0].name, copy_of(model)
    names = [
        name for node in model.graph.node if node.op_type != "Constant" for name in node.output
    ]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session, peaks, sums = Session(model, Path("calibration")), {}, []
    with contextlib.suppress(Exception):
        while pointers := calibrator.get_batch([image]):
            size = 4 * int(np.prod(shape))
            libcuda.device.whole(pointers[0], size)
            batch = view(pointers[0], size).view("f4").reshape(shape)
            sums += batch.sum((1, 2, 3), dtype="f8").tolist()
            arrays = [batch, *session.run(names, {image: batch})]
            for name, array in zip([image, *names], arrays, strict=True):
                peaks[name] = max(peaks.get(name, 0), float(np.abs(array).max()))
    lines = [f"{name}: {struct.pack('>f', peak / 127).hex()}" for name, peak in peaks.items()]
    calibrator.write_calibration_cache(memoryview("\n".join([header, *lines, ""]).encode()))
    return {"image_sums": sums}


@_typed
def init_libnvinfer_plugins(logger: ILogger, namespace: str):
    return True


# ---- Building ----


class ITensor(_Strict):
    __slots__ = ("_value",)
    name = property(lambda self: self._value.name)
    dtype = property(lambda self: _TYPES[self._value.type.tensor_type.elem_type])
    shape = property(lambda s: [d.dim_value or -1 for d in s._value.type.tensor_type.shape.dim])

    def __init__(self, value):
        self._value = value


class ILayer(_Strict):
    __slots__ = ("_node", "_output_type", *["precision"] * (not _SINCE_11))
    num_outputs = property(lambda self: len(self._node.output))

    def __init__(self, node):
        self._node, self._output_type = node, None

    def get_output(self, index: int):
        return ITensor(onnx.ValueInfoProto(name=self._node.output[index]))

    if not _SINCE_11:

        def set_output_type(self, index: int, dtype: DataType):
            self._output_type = dtype


class INetworkDefinition(_Strict):
    __slots__ = ("_layers", "_model", "_strong")
    num_layers = property(lambda self: len(self._layers))
    num_outputs = property(lambda self: len(self._model.graph.output))

    def get_layer(self, index: int):
        return self._layers[index]

    def get_input(self, index: int):
        return ITensor(self._model.graph.input[index])

    def get_output(self, index: int):
        return ITensor(self._model.graph.output[index])


class OnnxParser(_Strict):
    __slots__ = ("_errors", "_network")
    num_errors = property(lambda self: len(self._errors))

    @_typed
    def __init__(self, network: INetworkDefinition, logger: ILogger):
        self._network = network

    def parse(self, model: _Buffer):
        self._network._model = proto = onnx.load_model_from_string(model)
        self._network._layers = [ILayer(node) for node in proto.graph.node]
        unknown = [node.op_type for node in proto.graph.node if not onnx.defs.has(node.op_type)]
        self._errors = [f"UNSUPPORTED_NODE: No importer for op: {name}" for name in unknown]
        return not self._errors

    def get_error(self, index: int):
        return self._errors[index]


class IOptimizationProfile(_Strict):
    __slots__ = ("_shapes",)

    def set_shape(self, input: str, min: _Dims, opt: _Dims, max: _Dims):
        self._shapes = [min, opt, max]


class ITimingCache(_Strict):
    __slots__ = ("_content",)

    def serialize(self):
        return memoryview((self._content or b"timings") + b"+")


class IBuilderConfig(_Strict):
    __slots__ = (
        *("DLA_core", "default_device_type", "profiling_verbosity"),
        *["builder_optimization_level"] * _SINCE_8_6,
        *["progress_monitor"] * _SINCE_10,
        *["int8_calibrator"] * (not _SINCE_11),
        *("_calibration_shape", "_flags", "_profiles", "_workspace"),
    )

    if not _SINCE_11:

        def set_calibration_profile(self, profile: IOptimizationProfile):
            self._calibration_shape = profile._shapes[1]

    def set_flag(self, flag: BuilderFlag):
        self._flags.add(flag.name)

    def clear_flag(self, flag: BuilderFlag):
        self._flags.discard(flag.name)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int):
        self._workspace = pool_size

    def add_optimization_profile(self, profile: IOptimizationProfile):
        self._profiles.append(profile._shapes)
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache: _Buffer):
        cache = ITimingCache()
        cache._content = serialized_timing_cache
        return cache

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool):
        return not cache._content or cache._content.startswith(b"timings")


class Builder(_Strict):
    __slots__ = ("_logger",)
    num_DLA_cores = property(lambda self: 2)

    @_typed
    def __init__(self, logger: ILogger):
        self._logger = logger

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
        header = {
            "calibration": calibration,
            "gpu": os.environ["DOUBLE_GPU"],
            "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "strong": network._strong,
            "flags": sorted(config._flags),
            "profiles": config._profiles,
            "workspace": config._workspace,
            "level": getattr(config, "builder_optimization_level", None),
            "dla": getattr(config, "DLA_core", None),
            "held": [layer._node.output[0] for layer in network._layers if layer._output_type],
            "detailed": config.profiling_verbosity == ProfilingVerbosity.DETAILED,
            "layers": [[n, k if k in allowed and not _fault("fp32") else "FP32"] for n, k in graph],
        }
        return memoryview(_pack(header, network._model.SerializeToString()))

    def _objection(self, network, config):
        dla = getattr(config, "default_device_type", None) == DeviceType.DLA
        quantised = any(layer._node.op_type == "QuantizeLinear" for layer in network._layers)
        objections = {
            "Error Code 2: OutOfMemory (no further information)": _fault("memory"),
            "dynamic inputs, but no profile": -1 in network.get_input(0).shape
            and not config._profiles,
            "precision flags on a strongly typed network": (
                network._strong and {"FP16", "INT8"} & config._flags
            ),
            "Q/DQ without the INT8 flag": quantised
            and not network._strong
            and "INT8" not in config._flags,
            "DLA needs weak typing here": dla and network._strong and not _SINCE_11,
            "a layer cannot run on DLA": dla and "GPU_FALLBACK" not in config._flags,
        }
        return next((reason for reason, applies in objections.items() if applies), None)


def _pack(header, model):
    return b"ftrt" + bytes(20) + bytes([*_VERSION, 0]) + json.dumps(header).encode() + b"\0" + model


def _unpack(plan):
    header, _, model = bytes(plan)[28:].partition(b"\0")
    return json.loads(header), model


# ---- Running ----


class EngineInspector(_Strict):
    __slots__ = ("_header",)

    def get_engine_information(self, format: LayerInformationFormat):
        def layer(name, kind, type_):
            tensor = {"Format/Datatype": f"Channel major {kind} format where channel % 8 == 0"}
            if _SINCE_11:
                tensor = {"Datatype": {"FP32": "Float", "FP16": "Half", "INT8": "Int8"}[kind]}
            return {"Name": name, "LayerType": type_, "Inputs": [tensor], "Outputs": [tensor]}

        layers = [layer(*entry, "CaskConvolution") for entry in self._header["layers"]]
        layers.insert(0, layer("Reformatting CopyNode", "FP16", "Reformat"))
        return json.dumps(
            {"Layers": [n if self._header["detailed"] else n["Name"] for n in layers]}
        )


class IExecutionContext(_Strict):
    __slots__ = ("_addresses", "_engine", "_has_run", "_profile", "_session", "_shapes")

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int):
        self._profile = profile_index
        return bool(libcuda.device.get(stream_handle, Stream))

    def set_input_shape(self, name: str, shape: _Dims):
        engine = self._engine
        limits = engine._header["profiles"] or [[engine._tensors[name].shape] * 3]
        low, _, high = limits[self._profile]
        if not all(a <= side <= b for a, side, b in zip(low, shape, high, strict=True)):
            return bool(engine._logger._error("Error Code 3: the shape is outside the profile"))
        image, *outputs = engine._tensors
        arrays = self._session.run(outputs, {image: np.zeros(shape, engine._numpy_type(image))})
        self._shapes = dict(zip(engine._tensors, [shape, *(a.shape for a in arrays)], strict=True))
        if any(node.op_type == "NonMaxSuppression" for node in engine._model.graph.node):
            self._shapes.update({name: tuple(engine._tensors[name].shape) for name in outputs})
        return True

    def get_max_output_size(self, name: str):
        size = np.dtype(self._engine._numpy_type(name)).itemsize
        return size * int(np.prod(self._room(name)))

    def _room(self, name):
        return tuple(_MOST_ROWS if side == -1 else side for side in self._shapes[name])

    def get_tensor_shape(self, name: str):
        return self._shapes.get(name, self._engine._tensors[name].shape)

    def set_tensor_address(self, name: str, memory: int):
        self._addresses[name] = memory
        return name in self._engine._tensors

    def execute_async_v3(self, stream_handle: int):
        engine, stream = self._engine, libcuda.device.get(stream_handle, Stream)
        assert self._shapes and set(self._addresses) == set(engine._tensors), "an unbound tensor"
        if stream.captured is not None:
            assert self._has_run, "the first call cannot be captured"
            if _fault("uncapturable") or any(-1 in shape for shape in self._shapes.values()):
                stream.capture_spoiled = True
                return bool(engine._logger._error("operation not permitted when capturing"))
        image, *outputs = (
            (name, engine._numpy_type(name), self._room(name), self._addresses[name])
            for name in engine._tensors
        )
        open_ended = [name for name, shape in self._shapes.items() if -1 in shape]
        enqueue_inference(self._session.run, stream_handle, image, outputs, open_ended)
        self._has_run = True
        return True

    def __del__(self):
        if self._engine._device.contexts == []:
            self._engine._device.faults.append("an execution context outlived the CUDA context")


class ICudaEngine(_Strict):
    __slots__ = ("_device", "_header", "_logger", "_model", "_tensors")
    num_io_tensors = property(lambda self: len(self._tensors))
    num_optimization_profiles = property(lambda self: len(self._header["profiles"]) or 1)

    def get_tensor_name(self, index: int):
        return list(self._tensors)[::-1][index]  # nothing promises that inputs come first

    def get_tensor_mode(self, name: str):
        return TensorIOMode.INPUT if name == next(iter(self._tensors)) else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name: str):
        return self._tensors[name].dtype

    def get_tensor_shape(self, name: str):
        return self._tensors[name].shape

    def get_tensor_format(self, name: str):
        return TensorFormat.CHW4 if _fault("vectorised") else TensorFormat.LINEAR

    def get_tensor_profile_shape(self, name: str, profile_index: int):
        return self._header["profiles"][profile_index]

    def create_engine_inspector(self):
        inspector = EngineInspector()
        inspector._header = self._header
        return inspector

    def create_execution_context(self):
        if _fault("memory"):
            return self._logger._error("Error Code 1: Cuda Runtime (out of memory)")
        context = IExecutionContext()
        context._engine, context._session = self, Session(self._model, Path("engine"))
        context._addresses, context._shapes, context._profile, context._has_run = {}, {}, 0, False
        return context

    def _numpy_type(self, name):
        return {"FLOAT": "float32", "HALF": "float16", "INT32": "int32"}[
            self._tensors[name].dtype.name
        ]


class Runtime(_Strict):
    __slots__ = ("DLA_core", "_logger")
    num_DLA_cores = property(lambda self: 2)

    @_typed
    def __init__(self, logger: ILogger):
        assert _IN_BUILDER or libcuda.device.contexts, "without a GPU, this is a segmentation fault"
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine: _Buffer):
        refuse = self._logger._error
        if serialized_engine[:4] != b"ftrt":
            return refuse("Serialization assertion magicTagRead == kMAGIC_TAG failed.")
        if tuple(serialized_engine[24:27]) != _VERSION:
            return refuse("The engine plan file is not compatible with this version of TensorRT")
        try:
            header, model = _unpack(serialized_engine)
            proto = onnx.load_model_from_string(model)
        except Exception:
            return refuse("Serialization assertion plan->header.size == blobSize failed.")
        if header["gpu"] != os.environ["DOUBLE_GPU"]:
            return refuse("The engine plan file is generated on an incompatible device")
        assert header["dla"] == getattr(self, "DLA_core", None), "the DLA core was not chosen"
        engine = ICudaEngine()
        engine._header, engine._model, engine._logger = header, proto, self._logger
        engine._tensors = {v.name: ITensor(v) for v in (*proto.graph.input, *proto.graph.output)}
        engine._device = libcuda.device
        return engine
