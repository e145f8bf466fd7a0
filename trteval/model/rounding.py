"""Make a CPU compute an FP16 graph as it is written.

ONNX Runtime's CPU provider keeps such a graph's activations in float32, which hides both their
rounding and their overflow. Here every operator computes in float32, as a GPU accumulates, and its
result is then rounded to FP16.
"""

import onnx
from onnx import TensorProto

from trteval.model.edit import cast, copy_of, rename, set_nodes, widen
from trteval.model.graph import tensor_types
from trteval.model.topology import MOVERS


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
