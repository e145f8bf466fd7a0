"""One module for each head layout. `find_head` chooses among them, or says why none fits."""

import pkgutil
from dataclasses import replace
from pathlib import Path

from trteval.errors import InputError
from trteval.model.head import Head
from trteval.model.head_layout import DEEPSTREAM, SEGMENTATION, Signature, layout_named
from trteval.model.heads.in_graph_nms import find_roles
from trteval.system import input_limits

_SPLIT_UP = [(1,), (1,), (4,)]  # the widths of classes, scores and boxes as three outputs


def find_head(path: Path, model: Signature) -> Head:
    """Outputs that fit no layout, or several, are refused."""
    described, size = ", ".join(map(str, model.outputs)), model.size
    if any(one.shape[1:] == (32, size.height // 4, size.width // 4) for one in model.outputs):
        raise InputError(f"{path}: {SEGMENTATION}. Its outputs are {described}.")
    heads = [
        replace(head, layout=module.name)
        for module in pkgutil.iter_modules(__path__)
        for head in layout_named(module.name).recognise(model)
    ]
    heads = [head for head in heads if head.graph_nms] or heads
    if len(heads) != 1:
        raise InputError(f"{path}: {_cause(model)}. For an input of {size} it gives {described}.")
    [head] = heads
    input_limits.CLASSES.check(head.classes, path)
    if model.names is not None and len(model.names) != head.classes:
        raise InputError(
            f"{path}: its metadata names {len(model.names)} classes, but {described} has room for "
            f"{head.classes}. Either the names are another model's, or this is not a plain "
            "detector: a landmark, keypoint or DeepStream-Yolo head, or one without objectness."
        )
    return head


def _cause(model: Signature) -> str:
    outputs = model.outputs
    is_split = sorted(one.shape[-1:] for one in outputs) == _SPLIT_UP
    if model.has_anchor_rows and (is_split or find_roles(outputs, model.batch)):
        return DEEPSTREAM
    if model.surely_has_nms:
        return "it has NMS inside, and its outputs are in an unknown form. Export it without NMS"
    if outputs[1:] and all(len(one.shape) in (4, 5) for one in outputs):
        return "it gives only raw grids, which are not decoded. Export it with its decoding"
    return (
        "its output is not understood. Expected [batch, anchors, 5 + classes], such as "
        "[1, 25200, 85] at 640x640, or YOLOv8's [batch, 4 + classes, cells], such as "
        "[1, 84, 8400]. Export the detector with its decoding, and do not transpose it"
    )
