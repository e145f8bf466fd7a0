"""Bring an INT8 model's scores back to the FP32 model's level, through its last biases.

Rounding noise raises the scores that NMS keeps, since it keeps the highest of several. Fitting
lowers them, since a regression pulls towards the mean. What is left of both is measured on the
detections, and one offset to the scores' logits removes it.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from trteval.boxes import Floats
from trteval.model.head import Head
from trteval.model.parts import open_part
from trteval.nms.cpu import suppress
from trteval.progress import Progress
from trteval.quantization.float_model import FloatModel
from trteval.quantization.harm import Reference
from trteval.settings.nms import DEPLOYED

_IMAGES = 64  # each with its mirror image, which the weights were not fitted to
_NMS = replace(DEPLOYED, conf=0.2)
_LEAST_DETECTIONS = 50
_MOST_OFFSET, _HALVINGS = 1.0, 10


def level_scores(
    source: FloatModel, model: onnx.ModelProto, paths: Sequence[Path], progress: Progress
) -> None:
    """Change the biases of `model`, which is from `write_qdq`, if its scores come from them."""
    if not (channels := _score_channels(source)):
        return
    head = source.detector.head
    tables = []
    for done, graph in enumerate((source.probe.model, source.as_probe(model))):
        progress("Levelling the scores", done, 2)
        run = open_part(graph, source.blank, [head.output], source.path)
        outputs = (run(one)[head.output] for one in source.inputs(paths[:_IMAGES], mirrors=True))
        tables.append(Reference(head, outputs, source.classes).tables)
    offset = _offset(tables[0], tables[1], replace(head, transposed=False, unscored=None))
    for tensor in model.graph.initializer:
        if (scores := channels.get(tensor.name)) is not None:
            bias = numpy_helper.to_array(tensor) + scores * np.float32(offset)
            tensor.CopyFrom(numpy_helper.from_array(bias, tensor.name))


def _offset(exact: Sequence[Floats], rounded: Sequence[Floats], head: Head) -> float:
    """Find the offset with which the detections' scores exceed the confidence by as much in all."""

    def excess(tables: Sequence[Floats], offset: float) -> Floats:
        found: list[float] = []
        for rows in (one.copy() for one in tables if len(one)):
            scores = _presence(rows, head)
            scores[:] = scores / (scores + (1 - scores) * np.exp(-offset))
            kept, _ = suppress(rows, replace(head, anchors=len(rows)), _NMS)
            found.extend(kept.score - _NMS.conf)
        return np.array(found)

    if len(wanted := excess(exact, 0)) < _LEAST_DETECTIONS:
        return 0
    offset, step = 0.0, _MOST_OFFSET
    for _ in range(_HALVINGS):
        step /= 2
        offset += step * np.sign(wanted.sum() - excess(rounded, offset).sum())
    return offset


def _presence(rows: Floats, head: Head) -> Floats:
    """Give a view of the objectness or, without one, of the classes' scores."""
    return rows[:, 4:5] if head.objectness else rows[:, 4:]


def _score_channels(source: FloatModel) -> dict[str, Floats]:
    """Say, for the last convolutions' biases, which channels become a presence by a sigmoid.

    Each channel is filled with a logit of its own, which the decoded table then shows.
    """
    head, convs = source.detector.head, source.probe.last_convs
    if (graph := source.probe.topology).network != graph.body:  # a transformer gives the scores
        return {}
    names = [conv.output for conv in convs]
    given = open_part(source.probe.model, source.blank, names, source.path)(source.blank)
    ends = np.cumsum([len(conv.bias) for conv in convs])
    logits, step = np.linspace(-2, 2, ends[-1] + 1, retstep=True)
    for name, own in zip(names, np.split(logits, ends), strict=False):
        np.moveaxis(given[name], 1, -1)[:] = own
    given |= source.blank
    table = open_part(source.probe.model, given, [head.output], source.path)(given)[head.output][0]
    rows = (table.T if head.transposed else table)[:, head.scored_columns]
    scores = np.unique(_presence(rows, head)).astype(float)
    with np.errstate(all="ignore"):
        places = (np.log(scores / (1 - scores)) - logits[0]) / step
        if not (np.abs(places - np.rint(places)) < 0.1).all():
            return {}
    is_score = np.isin(np.arange(ends[-1]), np.rint(places)).astype(np.float32)
    return dict(zip((f"{name}/bias" for name in names), np.split(is_score, ends), strict=False))
