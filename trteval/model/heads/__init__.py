"""One module for each head layout. `find_head` chooses among them, or says why none fits."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnx

from trteval.errors import InputError
from trteval.model.detector import Detector
from trteval.model.head import Head
from trteval.model.head_layout import DECODE, Arrays, Signature, layout_named, layout_of
from trteval.system import input_limits


def find_head(path: Path, model: Signature) -> Head:
    """Find the one layout that the outputs fit. Fitting none, or several, is an error."""
    heads = [
        replace(head, layout=module.name)
        for module in pkgutil.iter_modules(__path__)
        for head in layout_named(module.name).recognise(model)
    ]
    heads = [head for head in heads if head.graph_nms] or heads
    heads = [head for head in heads if head.anchors > head.channels] or heads
    if len(heads) != 1:
        described = ", ".join(map(str, model.outputs))
        raise InputError(
            f"{path}: {_cause(model)}. For an input of {model.size} it gives {described}."
        )
    input_limits.CLASSES.check(heads[0].classes, path)
    return heads[0]


def settle(
    detector: Detector, graph: onnx.GraphProto | None, run_blank: Callable[[], Arrays]
) -> Detector:
    """Work out which columns are the classes. `run_blank` is called only if that is in doubt."""
    if (layout := layout_of(detector)).is_ambiguous(graph):
        detector = replace(detector, head=layout.settled(run_blank(), graph))
    if detector.names is not None and len(detector.names) != detector.head.classes:
        raise InputError(
            f"{detector.path}: its metadata names {len(detector.names)} classes, but "
            f"{detector.outputs[0]} has {detector.head.classes}. The names may be another model's."
        )
    return detector


def _cause(model: Signature) -> str:
    if model.surely_has_nms:
        return "it has NMS inside, and its outputs are in an unknown form. Export it without NMS"
    if model.outputs[1:] and all(len(one.shape) in (4, 5) for one in model.outputs):
        return f"it gives only raw grids, which are not decoded. {DECODE}"
    return (
        "its output is not understood. Expected [batch, anchors, 5 + classes], such as "
        "[1, 25200, 85] at 640x640, or YOLOv8's [batch, 4 + classes, cells], such as "
        f"[1, 84, 8400], with a number of anchors that some strides give. {DECODE}"
    )
