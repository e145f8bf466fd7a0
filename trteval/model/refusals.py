"""Refuse, by name, the graphs that have a plain detector's shape and are something else."""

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
