"""The network, and its parser."""

import onnx

from ._base import (
    _SINCE_11,
    _TYPES,
    DataType,
    ILogger,
    _Buffer,
    _Strict,
    _typed,
)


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
    num_inputs = property(lambda self: len(self._model.graph.input))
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
