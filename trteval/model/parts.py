"""Run a part of a graph."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import onnx
from onnx import helper

from trteval.boxes import Floats
from trteval.model.edit import needed_nodes
from trteval.model.inputs import inputs_of, size_input_of
from trteval.model.session import Session

Tensors: TypeAlias = dict[str, Floats]


def cut_part(
    model: onnx.ModelProto, given: Mapping[str, Floats], wanted: Sequence[str]
) -> onnx.ModelProto:
    """The graph from tensors like the `given` ones to the `wanted` ones."""
    size_input = size_input_of(model.graph)
    nodes = [model.graph.node[at] for at in needed_nodes(model.graph.node, wanted, given)]
    read = {name for node in nodes for name in node.input}
    inputs = inputs_of(model.graph)
    sizes = [inputs[name] for name in read if name == size_input]
    if sizes:  # which a session takes from the image
        read.update(inputs)
    graph = helper.make_graph(
        nodes,
        "part",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in given.items()
            if name in read
        ]
        + sizes,
        [onnx.ValueInfoProto(name=name) for name in wanted],
        [tensor for tensor in model.graph.initializer if tensor.name in read],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def open_part(
    model: onnx.ModelProto, given: Mapping[str, Floats], wanted: Sequence[str], path: Path
) -> Callable[[Tensors], Tensors]:
    """`cut_part`, as a function."""
    part = cut_part(model, given, wanted)
    session = Session(part, path, arena=False)
    inputs = [one.name for one in part.graph.input if one.name in given]

    def run(tensors: Tensors) -> Tensors:
        arrays = session.run(list(wanted), {name: tensors[name] for name in inputs})
        return dict(zip(wanted, arrays, strict=True))

    return run
