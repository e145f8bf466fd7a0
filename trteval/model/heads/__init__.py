"""One module for each head layout. `find_head` chooses among them, or says why none fits."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trteval.errors import InputError
from trteval.model.detector import Detector
from trteval.model.head import Head
from trteval.model.head_layout import DECODE, Arrays, HeadLayout, Signature, layout_named, layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.system import input_limits


def _layouts() -> dict[str, type[HeadLayout]]:
    return {module.name: layout_named(module.name) for module in pkgutil.iter_modules(__path__)}


def find_head(path: Path, model: Signature) -> Head:
    """Find the one layout that the outputs fit. Fitting none, or several, is an error."""
    heads = [
        replace(head, layout=name)
        for name, kind in _layouts().items()
        for head in kind.recognise(model)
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


def settle(detector: Detector, file: OnnxFile | None, run_blank: Callable[[], Arrays]) -> Detector:
    """Settle what the shapes leave open: the head, the family and its usual input.

    `run_blank` is called only if the head is in doubt.
    """
    layouts = _layouts()
    graph = file.proto.graph if file else None
    for name, kind in layouts.items():
        if head := kind.take_over(detector, file, run_blank):
            detector = replace(detector, head=replace(head, layout=name))
            break
    if (layout := layout_of(detector)).is_ambiguous(graph):
        detector = replace(detector, head=layout.settled(run_blank(), graph))
    families = (kind.family_of(detector.head, file) for kind in layouts.values())
    if family := next(filter(None, families), None):
        detector = replace(detector, family=family.name, input_format=family.input)
    if detector.names is not None and len(detector.names) != detector.head.classes:
        raise InputError(
            f"{detector.path}: its metadata names {len(detector.names)} classes, but "
            f"{detector.outputs[0]} has {detector.head.classes}. The names may be another model's."
        )
    return detector


def _cause(model: Signature) -> str:
    if model.nms and model.nms.is_needless:
        return "it selects its detections itself, and its outputs are in an unknown form"
    if model.surely_has_nms:
        return "it has NMS inside, and its outputs are in an unknown form. Export it without NMS"
    if model.outputs[1:] and all(len(one.shape) in (4, 5) for one in model.outputs):
        return f"it gives only raw grids, which are not decoded. {DECODE}"
    return (
        "its output is not understood. Expected [batch, anchors, 5 + classes], such as "
        "[1, 25200, 85] at 640x640, or YOLOv8's [batch, 4 + classes, cells], such as "
        f"[1, 84, 8400], with a number of anchors that some strides give. {DECODE}"
    )
