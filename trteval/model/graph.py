"""The types in which an ONNX graph computes."""

import onnx
from onnx import TensorProto

from trteval.model.detector import Precision
from trteval.model.edit import rename, set_nodes
from trteval.model.topology import CONVOLUTIONS, PRODUCTS, Topology

_ARITHMETIC = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Exp", "Log", "Sqrt", "Sigmoid", "Softmax", "Conv"),
    *("GridSample", "LayerNormalization", "ReduceMean", "ReduceSum", *PRODUCTS),
)


def tensor_types(model: onnx.ModelProto) -> dict[str, int]:
    """Each tensor's element type, as far as inference reaches."""
    try:
        graph = onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        graph = model.graph  # the runtime will say what is wrong with it
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}


def conv_precisions(model: onnx.ModelProto) -> list[tuple[str, Precision]]:
    """Each convolution by name. It is INT8 when its input and its weights are both dequantised."""
    types = tensor_types(model)
    nodes = model.graph.node
    dequantised = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}

    def precision(node: onnx.NodeProto) -> Precision:
        if node.op_type != "Conv" or dequantised.issuperset(node.input[:2]):
            return "int8"
        half = any(types.get(name) == TensorProto.FLOAT16 for name in node.input)
        return "fp16" if half else "fp32"

    return [(n.name or n.output[0], precision(n)) for n in nodes if n.op_type in CONVOLUTIONS]


def drop_idle_casts(model: onnx.ModelProto) -> None:
    """Drop FP32-to-FP32 casts. An FP16 export has them around each Resize, hiding shared scales."""
    types, outputs = tensor_types(model), {value.name for value in model.graph.output}
    same: dict[str, str] = {}
    for node in model.graph.node:
        rename(node.input, same)
        if node.op_type == "Cast" and node.output[0] not in outputs:
            source, target = node.input[0], node.output[0]
            if types.get(source) == types.get(target) == TensorProto.FLOAT:
                same[target] = source
    set_nodes(model.graph, [node for node in model.graph.node if node.output[0] not in same])


def tail_arithmetic(model: onnx.ModelProto) -> list[str]:
    """The tensors that the decode tail computes."""
    graph = Topology(model.graph)
    tail = (node for at, node in enumerate(graph.nodes) if at not in graph.bulk)
    outputs = (node.output[0] for node in tail if node.op_type in _ARITHMETIC)
    return [name for name in outputs if name in graph.activations]


def float32_arithmetic(model: onnx.ModelProto) -> list[str]:
    """The tensors that the graph computes in FP32, such as those of an FP16 model's decode tail."""
    types = tensor_types(model)
    outputs = (node.output[0] for node in model.graph.node if node.op_type in _ARITHMETIC)
    return [name for name in outputs if types.get(name) == TensorProto.FLOAT]
