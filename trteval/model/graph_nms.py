"""Find the NMS inside a graph, and read its thresholds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trteval.errors import InputError
from trteval.model.head import TOP_K, GraphNms
from trteval.model.topology import Topology

_PLUGIN_KEYS = (
    ("score_threshold", "iou_threshold", "max_output_boxes"),
    ("scoreThreshold", "iouThreshold", "keepTopK"),
)


def find_graph_nms(graph: onnx.GraphProto) -> GraphNms | None:
    """A TopK in the decode tail counts too, since the NMS-free YOLOs select with that."""
    topology = Topology(graph)
    for node in _all_nodes(graph):
        if GraphNms(node.op_type).is_plugin:
            given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            keys = next((keys for keys in _PLUGIN_KEYS if keys[0] in given), _PLUGIN_KEYS[0])
            return _thresholds(node.op_type, *map(given.get, keys))
        if node.op_type == "NonMaxSuppression":
            most, iou, conf = map(topology.constant, [*node.input[2:], "", "", ""][:3])
            return _thresholds(node.op_type, conf, iou, most)
    tail = (node for at, node in enumerate(topology.nodes) if at not in topology.body)
    if top := [node for node in tail if node.op_type == "TopK"]:
        return _thresholds(TOP_K, None, None, topology.constant(top[-1].input[-1]))
    return None


def refuse_plugin_nms(graph: onnx.GraphProto, path: Path) -> None:
    for operator in {node.op_type for node in _all_nodes(graph)}:
        if GraphNms(operator).is_plugin:
            raise InputError(
                f"{path}: its NMS is the plugin {operator}, which only TensorRT runs. "
                "Evaluate it there, as it is, or export it without NMS."
            )


def _thresholds(operator: str, *values: Any) -> GraphNms:
    conf, iou, most = (
        float(f"{np.asarray(value).item():.6g}")
        if value is not None and np.size(value) == 1
        else None
        for value in values
    )
    return GraphNms(operator, conf, iou, int(most) if most and most < 2**30 else None)


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g)
