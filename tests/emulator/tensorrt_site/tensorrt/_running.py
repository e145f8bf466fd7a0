"""The runtime, an engine and its execution context."""

import itertools
import json
import os
import weakref

import numpy as np
import onnx

from tests.emulator import libcuda
from tests.emulator.device import Stream
from tests.emulator.inference import enqueue_inference
from trteval.model.edit import copy_of, rename

from ._base import (
    _IN_BUILDER,
    _MAGIC,
    _RTX,
    _SINCE_10,
    _SINCE_11,
    _VERSION,
    ILogger,
    LayerInformationFormat,
    TensorFormat,
    TensorIOMode,
    _Buffer,
    _Dims,
    _enum,
    _fault,
    _logger_for,
    _only_since_8_5,
    _Strict,
    _typed,
    _unpack,
)
from ._compiling import executor
from ._network import ITensor

_MOST_ROWS = 8000  # of an output whose length depends on the image


class IProfiler:
    def report_layer_time(self, layer_name: str, ms: float): ...


if _RTX:
    DynamicShapesKernelSpecializationStrategy = _enum(
        "DynamicShapesKernelSpecializationStrategy", "LAZY EAGER"
    )

    class IRuntimeConfig(_Strict):
        __slots__ = ("__weakref__", "dynamic_shapes_kernel_specialization_strategy")


class EngineInspector(_Strict):
    __slots__ = ("_header",)

    def get_engine_information(self, format: LayerInformationFormat):
        def layer(name, kind, type_, nodes):
            tensor = {"Format/Datatype": f"Channel major {kind} format where channel % 8 == 0"}
            if _SINCE_11:
                tensor = {"Datatype": {"FP32": "Float", "FP16": "Half", "INT8": "Int8"}.get(kind)}
            metadata = "\x1e".join(f"[ONNX Layer: {node}]" for node in nodes)
            ends = {"Inputs": [tensor], "Outputs": [tensor]}
            return {"Name": name, "LayerType": type_, **ends, "Metadata": metadata}

        layers = [layer(*entry) for entry in self._header["layers"]]
        return json.dumps(
            {"Layers": [n if self._header["detailed"] else n["Name"] for n in layers]}
        )


class IExecutionContext(_Strict):
    __slots__ = (
        *("_addresses", "_config", "_engine", "_has_run", "_profile", "_session", "_shapes"),
        "profiler",
    )

    if _RTX:

        def is_stream_capturable(self, stream: int):
            return "REQUIRE_USER_ALLOCATION" in self._engine._header["flags"]

    if not _SINCE_10:

        def set_binding_shape(self, binding: int, shape: _Dims):
            return self._set_input_shape(self._engine._get_tensor_name(binding), shape)

        def get_binding_shape(self, binding: int):
            return self._get_tensor_shape(self._engine._get_tensor_name(binding))

        def execute_async_v2(self, bindings: list, stream_handle: int):
            self._addresses = {
                self._engine._get_tensor_name(n): at for n, at in enumerate(bindings)
            }
            return self._execute_async_v3(stream_handle)

    def _specialises_lazily(self):
        """RTX then starts on slow kernels, and swaps in the fast ones at some later call."""
        if not (_RTX and self._engine._header["profiles"]):
            return False
        config = self._config and self._config()  # which must still exist
        return not config or config.dynamic_shapes_kernel_specialization_strategy.name == "LAZY"

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int):
        self._profile = profile_index
        return bool(libcuda.device.get(stream_handle, Stream))

    def set_input_shape(self, name: str, shape: _Dims):
        engine = self._engine
        if len(shape) == 2:  # the images' sizes
            self._shapes[name] = shape
            return True
        limits = engine._header["profiles"] or [[engine._tensors[name].shape] * 3]
        low, _, high = limits[self._profile]
        if not all(a <= side <= b for a, side, b in zip(low, shape, high, strict=True)):
            return bool(engine._logger._error("Error Code 3: the shape is outside the profile"))
        outputs = [one for one in engine._tensors if one not in engine._inputs]
        shapes = {one: shape if one == name else (shape[0], 2) for one in engine._inputs}
        blank = {one: np.zeros(shapes[one], engine._numpy_type(one)) for one in shapes}
        self._shapes[name] = shape
        self._shapes.update(zip(outputs, (a.shape for a in self._run(outputs, blank)), strict=True))
        if any(node.op_type == "NonMaxSuppression" for node in engine._model.graph.node):
            self._shapes.update({name: tuple(engine._tensors[name].shape) for name in outputs})
        return True

    def _run(self, outputs, inputs):
        """The inputs have other names in the session, so that it fills none of them itself."""
        graph = self._engine._model.graph
        types = (
            onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type) for v in graph.input
        )
        fed = {
            f"input {n}": inputs[value.name].astype(dtype)
            for n, (value, dtype) in enumerate(zip(graph.input, types, strict=True))
        }
        arrays = zip(outputs, self._session.run(outputs, fed), strict=True)
        return [array.astype(self._engine._numpy_type(name)) for name, array in arrays]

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
        assert set(self._shapes) == set(self._addresses) == set(engine._tensors), (
            "an unbound tensor"
        )
        if stream.captured is not None:
            assert self._has_run, "the first call cannot be captured"
            assert not self._specialises_lazily(), "the graph would keep the slow kernels"
            assert not hasattr(self, "profiler"), "a profiler waits, which a capture forbids"
            if _fault("uncapturable") or any(-1 in shape for shape in self._shapes.values()):
                stream.capture_spoiled = True
                return bool(engine._logger._error("operation not permitted when capturing"))
        tensors = [
            (name, engine._numpy_type(name), self._room(name), self._addresses[name])
            for name in engine._tensors
        ]
        inputs, outputs = tensors[: len(engine._inputs)], tensors[len(engine._inputs) :]
        open_ended = [name for name, shape in self._shapes.items() if -1 in shape]
        enqueue_inference(self._run, stream_handle, inputs, outputs, open_ended)
        self._has_run = True
        if hasattr(self, "profiler"):
            times = itertools.count(0.01, 0.01)
            if hasattr(self._session, "layers"):
                times = (ms for _, ms in self._session.layers())
            for (name, *_), ms in zip(engine._header["layers"], times, strict=False):
                self.profiler.report_layer_time(name, round(ms, 6))
        return True

    def __del__(self):
        if self._engine._device.contexts == []:
            self._engine._device.faults.append("an execution context outlived the CUDA context")


class ICudaEngine(_Strict):
    __slots__ = ("_device", "_header", "_logger", "_model", "_runtime", "_tensors")
    _inputs = property(lambda self: [value.name for value in self._model.graph.input])
    num_io_tensors = property(lambda self: len(self._tensors))
    num_optimization_profiles = property(lambda self: len(self._header["profiles"]) or 1)

    if not _SINCE_10:
        num_bindings = property(lambda self: len(self._tensors))

        def get_binding_name(self, index: int):
            return self._get_tensor_name(index)

        def get_binding_dtype(self, index: int):
            return self._get_tensor_dtype(self._get_tensor_name(index))

    def get_tensor_name(self, index: int):
        return list(self._tensors)[::-1][index]  # nothing promises that inputs come first

    def get_tensor_mode(self, name: str):
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT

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

    if _RTX:

        def create_runtime_config(self):
            config, lazy = IRuntimeConfig(), DynamicShapesKernelSpecializationStrategy.LAZY
            config.dynamic_shapes_kernel_specialization_strategy = lazy
            return config

        def create_execution_context(self, runtime_config: IRuntimeConfig):
            return self._create_context(weakref.ref(runtime_config))

    else:

        def create_execution_context(self):
            return self._create_context(None)

    def _create_context(self, config):
        if _fault("memory"):
            return self._logger._error("Error Code 1: Cuda Runtime (out of memory)")
        context = IExecutionContext()
        model = copy_of(self._model)
        for number, value in enumerate(model.graph.input):
            for node in model.graph.node:
                rename(node.input, {value.name: f"input {number}"})
            value.name = f"input {number}"
        context._engine, context._session = self, executor(model)
        context._config = config
        context._addresses, context._shapes, context._profile, context._has_run = {}, {}, 0, False
        return context

    def _numpy_type(self, name):
        name = self._tensors[name].dtype.name
        return {"FLOAT": "float32", "HALF": "float16"}.get(name, name.lower())


_only_since_8_5(
    IExecutionContext,
    "set_input_shape",
    "get_tensor_shape",
    "set_tensor_address",
    "execute_async_v3",
)
_only_since_8_5(
    ICudaEngine,
    "num_io_tensors",
    "get_tensor_name",
    "get_tensor_mode",
    "get_tensor_dtype",
    "get_tensor_shape",
)


class Runtime(_Strict):
    __slots__ = ("DLA_core", "__weakref__", "_logger")
    num_DLA_cores = property(lambda self: 2)

    @_typed
    def __init__(self, logger: ILogger):
        assert _IN_BUILDER or libcuda.device.contexts, "without a GPU, this is a segmentation fault"
        self._logger = _logger_for(self, logger)

    def deserialize_cuda_engine(self, serialized_engine: _Buffer):
        refuse = self._logger._error
        if serialized_engine[:4] != _MAGIC:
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
        engine._device, engine._runtime = libcuda.device, self
        return engine
