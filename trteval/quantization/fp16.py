"""Turn a graph's body to FP16. Its input, its decode tail and its outputs stay FP32.

In FP16 a coordinate above 512 has steps of half a pixel, which costs AP at the strict IoUs, and
the tail is too small a part of the work for its precision to show in the time.
"""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from trteval.model.edit import cast, copy_of, drop_unused, rename, set_nodes
from trteval.model.graph import tensor_types
from trteval.model.provenance import KeptNode
from trteval.model.topology import DQ, Q, Topology
from trteval.quantization.fp16_ranges import why_unfit_constant


def nodes_for_fp32(plain: onnx.ModelProto, unfit: Mapping[str, str]) -> dict[int, KeptNode]:
    """Find the nodes that touch an `unfit` tensor, or a constant that FP16 cannot hold."""
    graph = Topology(plain.graph)

    def why_unfit(name: str) -> str | None:
        value = graph.constant(name)
        is_float = value is not None and value.dtype == np.float32
        return why_unfit_constant(value) if value is not None and is_float else unfit.get(name)

    kept = {}
    for at in sorted(graph.bulk):
        node = graph.nodes[at]
        tensors = (("output", node.output), ("input", node.input))
        reasons = (
            f"its {role} {why}" for role, names in tensors for why in map(why_unfit, names) if why
        )
        if _carries_data(graph, node) and (reason := next(reasons, None)):
            kept[at] = KeptNode(node.name or node.output[0], reason)
    return kept


def _carries_data(graph: Topology, node: onnx.NodeProto) -> bool:
    """Whether it does more than compute a shape or a constant."""
    return node.op_type in (Q, DQ) or node.output[0] in graph.activations


def to_fp16(plain: onnx.ModelProto, kept: Collection[int]) -> onnx.ModelProto:
    """`plain` is FP32 throughout, with or without Q/DQ pairs. The nodes at `kept` stay so."""
    model = copy_of(plain)
    graph, topology = model.graph, Topology(plain.graph)
    floats = {name for name, kind in tensor_types(model).items() if kind == TensorProto.FLOAT}
    outputs = {value.name for value in graph.output}
    wanted = topology.bulk.difference(kept)
    half: set[str] = set()
    twin: dict[str, str] = {}  # a tensor's copy in the other type
    nodes: list[onnx.NodeProto] = []

    def converted(name: str) -> str:
        if name not in twin:
            twin[name] = f"{name}/{'fp32' if name in half else 'fp16'}"
            if (value := topology.constant(name)) is None:
                to = TensorProto.FLOAT if name in half else TensorProto.FLOAT16
                nodes.append(cast(name, twin[name], to))
            else:
                graph.initializer.append(numpy_helper.from_array(value.astype("f2"), twin[name]))
        return twin[name]

    renamed: dict[str, str] = {}
    for at, node in enumerate(graph.node):
        in_half = at in wanted and _carries_data(topology, node)
        rename(node.input, renamed)
        for slot, name in enumerate(node.input):
            wants_half = in_half and not (node.op_type == "Resize" and slot > 0)
            if name in floats | half and (name in half) != wants_half and node.op_type != "Shape":
                node.input[slot] = converted(name)
        nodes.append(node)
        for slot, name in enumerate(node.output):
            if in_half and name in floats:
                if name in outputs:
                    node.output[slot] = renamed[name] = f"{name}/fp16"
                    nodes.append(cast(renamed[name], name, TensorProto.FLOAT))
                half.add(node.output[slot])
        if in_half and node.op_type == "Cast" and node.output[0] in half:
            next(a for a in node.attribute if a.name == "to").i = TensorProto.FLOAT16
    set_nodes(graph, nodes)
    drop_unused(graph)
    return model
