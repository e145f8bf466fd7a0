"""Make a CPU compute an FP16 graph as it is written, or any graph with other rounding.

ONNX Runtime's CPU provider keeps such a graph's activations in float32, which hides both their
rounding and their overflow. Here every operator computes in float32, as a GPU accumulates, and its
result is then rounded to FP16.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from trteval.model.edit import cast, copy_of, rename, set_nodes, widen
from trteval.model.graph import tensor_types
from trteval.model.topology import DQ, MOVERS, Q, Topology


def with_fp16_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """A graph with the same inputs and outputs. One that has no FP16 is returned as it is."""
    half = {name for name, kind in tensor_types(model).items() if kind == TensorProto.FLOAT16}
    nested = any(a.HasField("g") for node in model.graph.node for a in node.attribute)
    if not half or nested:
        return model
    rounded = copy_of(model)
    graph = rounded.graph
    widen(graph)
    constants = {tensor.name for tensor in graph.initializer}
    inputs, outputs = (
        [value for value in values if value.name in half - constants]
        for values in (graph.input, graph.output)
    )
    inside = {value.name: f"{value.name}/inside" for value in (*inputs, *outputs)}
    for value in (*inputs, *outputs):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16

    nodes = [cast(value.name, inside[value.name], TensorProto.FLOAT) for value in inputs]
    for node in graph.node:
        exact = node.op_type in (*MOVERS, "Constant", "MaxPool")
        slots = [slot for slot, name in enumerate(node.output) if name in half and not exact]
        rename(node.input, inside)
        rename(node.output, inside)
        nodes.append(node)
        for slot in slots:
            name = node.output[slot]
            node.output[slot] = f"{name}/unrounded"
            nodes.append(cast(node.output[slot], f"{name}/rounded", TensorProto.FLOAT16))
            nodes.append(cast(f"{name}/rounded", name, TensorProto.FLOAT))
    nodes += [cast(inside[value.name], value.name, TensorProto.FLOAT16) for value in outputs]
    for node in nodes:  # unnamed, since an old cast and a new one may share a name
        node.name = "" if node.op_type == "Cast" else node.name
    set_nodes(graph, nodes)
    return rounded


def without_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give a graph in FP32 whose activations are clipped as in INT8, but not rounded."""
    exact = copy_of(model)
    widen(exact.graph)
    graph, nodes = Topology(exact.graph), []
    for node in graph.nodes:
        is_pair = node.op_type == DQ and graph.made_by(node.input[0]) == Q and len(node.input) == 3
        scale, zero = map(graph.constant, node.input[1:]) if is_pair else (None, None)
        if (
            scale is None
            or zero is None
            or scale.size > 1
            or node.input[0] not in graph.activations
        ):
            nodes.append(node)
            continue
        name, levels = node.output[0], np.iinfo(zero.dtype.name)
        for end, level in (("low", levels.min), ("high", levels.max)):
            value = np.float32((level - zero.item()) * scale.item())
            exact.graph.initializer.append(
                numpy_helper.from_array(np.array(value), f"{name}/{end}")
            )
        source = graph.nodes[graph.producer[node.input[0]]].input[0]
        nodes.append(helper.make_node("Max", [source, f"{name}/low"], [f"{name}/raised"]))
        nodes.append(helper.make_node("Min", [f"{name}/raised", f"{name}/high"], [name]))
    set_nodes(exact.graph, nodes)
    return exact


def with_bias_noise(model: onnx.ModelProto, share: float, seed: int) -> onnx.ModelProto:
    """Change each convolution's biases at random, by up to this share."""
    changed, random = copy_of(model), np.random.default_rng(seed)
    graph = Topology(changed.graph)
    biases = {name for at in graph.convolutions for name in graph.nodes[at].input[2:3]}
    for tensor in (one for one in changed.graph.initializer if one.name in biases):
        bias = numpy_helper.to_array(tensor)
        noisy = bias * (1 + share * random.uniform(-1, 1, bias.shape))
        tensor.CopyFrom(numpy_helper.from_array(noisy.astype(bias.dtype), tensor.name))
    return changed
