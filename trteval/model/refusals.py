"""Refuse, by name, the graphs that have a plain detector's shape and are something else."""

import numpy as np

from trteval.errors import InputError
from trteval.model.graph_nms import find_graph_nms
from trteval.model.head_layout import DEEPSTREAM, LANDMARKS, SEGMENTATION
from trteval.model.onnx_file import OnnxFile
from trteval.model.topology import Topology

_TASKS = {
    "segment": SEGMENTATION,
    "pose": LANDMARKS,
    "obb": "this model gives oriented boxes. trteval scores upright ones only",
    "classify": "this is a classifier. trteval scores detectors only",
}


def refuse_by_graph(model: OnnxFile) -> None:
    if cause := _TASKS.get(model.metadata.get("task", "")):
        raise InputError(f"{model.path}: {cause}.")
    graph = Topology(model.proto.graph)
    tail = {node.op_type for at, node in enumerate(graph.nodes) if at not in graph.body}
    if "ArgMax" in tail and not find_graph_nms(model.proto.graph):
        raise InputError(f"{model.path}: {DEEPSTREAM}.")
    if _scales_its_input(graph, model.input.name):
        raise InputError(
            f"{model.path}: it divides its input by 255, and trteval gives it values from 0 to 1 "
            "already. Export it without that step."
        )


def _scales_its_input(graph: Topology, tensor: str) -> bool:
    for at, slot in graph.uses[tensor]:
        node = graph.nodes[at]
        if node.op_type in ("Cast", "Identity") and _scales_its_input(graph, node.output[0]):
            return True
        if factor := {"Div": 255, "Mul": 1 / 255}.get(node.op_type):
            value = graph.constant(node.input[1 - slot])
            return value is not None and np.allclose(value, factor, rtol=0.01)
    return False
