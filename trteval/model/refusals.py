"""Name the models that have a plain detector's shape and are something else."""

import numpy as np

from trteval.boxes import Floats
from trteval.data.letterbox import Size
from trteval.errors import InputError
from trteval.model.graph_nms import find_graph_nms
from trteval.model.head import DEEPSTREAM, SEGMENTATION, Head
from trteval.model.onnx_file import OnnxFile
from trteval.model.topology import Topology

_LANDMARKS = "this is a landmark or keypoint model. trteval scores detectors only"
_TASKS = {
    "segment": SEGMENTATION,
    "pose": _LANDMARKS,
    "obb": "this model gives oriented boxes. trteval scores upright ones only",
    "classify": "this is a classifier. trteval scores detectors only",
}
_CORNERS = "its boxes are two corners. Export it with centres and sizes, as YOLOv5 does"
_DECODE = "Export the detector with its decoding"
_NO_PROBABILITY = 16  # a coarse INT8 output overshoots 1, but not by this much
_MASK_COEFFICIENTS = 32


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


def refuse_by_values(path: str, head: Head, size: Size, raw: Floats, has_graph: bool) -> None:
    """`raw` is the output for one blank image. A real head has a box at every anchor even then."""
    table = np.nan_to_num(
        (raw.T if head.transposed else raw).astype(np.float32), posinf=0, neginf=0
    )
    low, high = table[:, 4:].min(0), table[:, 4:].max(0)
    probable, dense = (low > -0.5) & (high <= 1.01), table[:, :4].any(1).all()
    last, farthest = table[:, -1], table[:, :2].max()
    indexes = head.channels in (6, 7) and (last % 1 == 0).all() and (last != 1).any()
    causes = {
        DEEPSTREAM: not has_graph and dense and indexes and (table[:, 4] % 1).any(),
        _LANDMARKS: probable[0] and (high > _NO_PROBABILITY).sum() >= 2,
        SEGMENTATION: probable[0]
        and len(low) > _MASK_COEFFICIENTS
        and probable[:-_MASK_COEFFICIENTS].all()
        and (low < -0.5).sum() >= 2,
        f"it gives a score of {low.min():.3g}, so its output is not decoded to probabilities. "
        f"{_DECODE}": low.min() < -2,
        f"its boxes are not decoded to pixels: in an input of {size}, no centre is past "
        f"{farthest:.3g}. {_DECODE}, and without normalising": dense and farthest < max(size) / 6,
        _CORNERS: dense and (table[:, 2:4] >= table[:, :2]).all(),
    }
    if cause := next(filter(causes.get, causes), None):
        raise InputError(f"{path}: {cause}.")
