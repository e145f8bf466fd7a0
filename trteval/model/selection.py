"""Find all the boxes and scores from which a graph's own TopK or NMS selects."""

from pathlib import Path

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.model.detector import Detector
from trteval.model.edit import NodeWriter, needed_nodes
from trteval.model.head import TOP_K, GraphNms, Head
from trteval.model.parts import Tensors, open_part
from trteval.model.topology import Topology

_NARROWING = ("ArgMax", "Compress", "NonZero", "ReduceMax")
_CORNERS_TO_CENTRES = np.array(
    [[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]], np.float32
)


def append_table(writer: NodeWriter, boxes: str, scores: str, rows: int, classes: int) -> Head:
    """Join centres and sizes in pixels with the scores, and describe that table."""
    return Head(writer.node("Concat", boxes, scores, axis=2), rows, classes, objectness=False)


def table_before_selection(
    model: onnx.ModelProto, blank: Tensors, detector: Detector
) -> Head | None:
    """Append the nodes that gather every row's box and scores into one table, if they are found.

    The scores are the last whole probabilities that the selection goes by. The boxes are the last
    whole tensor with four columns that it does not go by.
    """
    graph = Topology(model.graph)
    whole, selectors = _before_selection(graph)
    if not (whole and selectors):
        return None
    ranked = selectors[0].input[selectors[0].op_type != TOP_K]
    ranking = (graph.nodes[at] for at in needed_nodes(graph.nodes, [ranked]))
    gone_by = {ranked, *(name for node in ranking for name in node.input)}
    arrays = open_part(model, blank, whole, Path(detector.path))(blank)
    tables = {n: a[0] for n, a in arrays.items() if a.ndim == 3 and a.dtype == np.float32}
    scores = [n for n, one in tables.items() if n in gone_by and 0 <= one.min() <= one.max() <= 1]
    if not scores:
        return None
    sides = tables[scores[-1]].shape
    fitting = [shape for rows in sides for shape in ((rows, 4), (4, rows))]
    boxes = [n for n, one in tables.items() if n not in gone_by and one.shape in fitting]
    if not boxes:
        return None

    writer, rows = NodeWriter(model.graph, "selection"), tables[boxes[-1]].size // 4

    def by_row(name: str) -> tuple[str, Floats]:
        if len(tables[name]) == rows:
            return name, tables[name]
        return writer.node("Transpose", name, perm=[0, 2, 1]), tables[name].T

    (box, values), (score, probabilities) = by_row(boxes[-1]), by_row(scores[-1])
    if np.mean((values[:, 2:] >= values[:, :2]).all(1)) > 0.9:
        box = writer.node("MatMul", box, _CORNERS_TO_CENTRES)
    if values.max() < 2:
        box = writer.node("Mul", box, np.array(detector.size * 2, np.float32))
    return append_table(writer, box, score, rows, probabilities.shape[1])


def _before_selection(graph: Topology) -> tuple[list[str], list[onnx.NodeProto]]:
    """After the last weights: the tensors that still have every row and class, and what selects."""
    whole, selectors, narrowed = [], [], set[str]()
    for node in (node for at, node in enumerate(graph.nodes) if at not in graph.network):
        selects = node.op_type in (TOP_K, "NonMaxSuppression") or GraphNms(node.op_type).is_plugin
        if selects:
            selectors.append(node)
        if selects or node.op_type in _NARROWING or narrowed.intersection(node.input):
            narrowed.update(node.output)
        else:
            whole += [name for name in node.output if name in graph.activations]
    return whole, selectors
