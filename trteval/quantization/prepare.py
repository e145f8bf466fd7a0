"""Bring any float export into the one form that the converters start from."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, version_converter

from trteval.errors import InputError
from trteval.model.edit import copy_of, drop_unused, opset_of, widen
from trteval.model.graph import drop_idle_casts
from trteval.model.onnx_file import OnnxFile
from trteval.model.topology import Topology

_NESTED = (onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS)
_SHAPE_SLOTS = {"Reshape": 1, "Resize": 3}


def require_convertible(model: OnnxFile) -> None:
    if model.precision == "int8":
        raise InputError(
            f"{model.path}: this graph is quantised already. Start from the FP32 or FP16 export."
        )
    if any(a.type in _NESTED for node in model.proto.graph.node for a in node.attribute):
        raise InputError(
            f"{model.path}: it has an If or a Loop. Export it without NMS, simplified."
        )


def as_plain_fp32(model: OnnxFile, opset: int = 1) -> onnx.ModelProto:
    """FP32 throughout, at `opset` or later, and each convolution with its own weights and bias."""
    require_convertible(model)
    plain = copy_of(model.proto)
    widen(plain.graph)
    drop_idle_casts(plain)
    _own_parameters(model, plain.graph)
    drop_unused(plain.graph)
    return at_opset(plain, opset, model.path)


def at_opset(graph: onnx.ModelProto, opset: int, path: Path) -> onnx.ModelProto:
    """At `opset`, unless it is at a later one."""
    if opset_of(graph) < opset:
        try:
            graph = version_converter.convert_version(graph, opset)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise InputError(
                f"{path}: it cannot be converted to opset {opset} ({error}). "
                "Export it with that opset."
            ) from None
    least = onnx.helper.find_min_ir_version_for(graph.opset_import, ignore_unknown=True)
    graph.ir_version = max(graph.ir_version, least, 4)  # before 4, weights had to be inputs
    return graph


def for_one_image(plain: onnx.ModelProto, batch: int | None) -> onnx.ModelProto:
    """A graph whose batch is fixed at `batch`, with the same nodes, but for one image."""
    single = copy_of(plain)
    topology = Topology(single.graph)
    for node in topology.nodes if batch and batch > 1 else ():
        slot = _SHAPE_SLOTS.get(node.op_type, len(node.input))
        shape = topology.constant(node.input[slot]) if slot < len(node.input) else None
        if shape is not None and node.input[0] in topology.activations and shape[0] == batch:
            node.input[slot] = name = f"{node.output[0]}/single"
            single.graph.initializer.append(numpy_helper.from_array(np.r_[1, shape[1:]], name))
    return single


def _own_parameters(model: OnnxFile, graph: onnx.GraphProto) -> None:
    """Give each convolution its own weights and bias. Exporters share equal ones."""
    topology = Topology(graph)
    if not topology.convolutions:
        raise InputError(f"{model.path}: it has no convolution, so there is nothing to convert.")
    for node in (topology.nodes[at] for at in topology.convolutions):
        weights, *rest = (topology.constant(name) for name in node.input[1:] if name)
        if weights is None or any(value is None for value in rest):
            raise InputError(
                f"{model.path}: the weights of {node.name or node.output[0]} are computed in the "
                "graph. Export it with constant folding."
            )
        bias = rest[0] if rest else np.zeros(len(weights), np.float32)
        del node.input[1:]
        for role, array in (("weights", weights), ("bias", bias)):
            node.input.append(f"{node.output[0]}/{role}")
            graph.initializer.append(numpy_helper.from_array(np.asarray(array), node.input[-1]))
