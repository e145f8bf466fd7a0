"""Sample the outputs that are not scored, so that a verdict can compare them with a reference's."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trteval.backends.base import Backend
from trteval.backends.gpu import GpuBackend
from trteval.boxes import Floats, Pixels
from trteval.model.detector import Detector
from trteval.model.head import Head
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors
from trteval.model.session import Session
from trteval.run.folder import RunData
from trteval.run.unscored import Sample, Samples
from trteval.settings.data import Preprocessing

_IMAGES, _ANCHORS, _VALUES = 12, 200, 20_000  # the most that are kept
_CELL, _MOST_CELLS = 8, 4096  # pixels, and along one side


def sample_unscored(
    backend: Backend, graph: OnnxFile | None, found: RunData, how: Preprocessing
) -> Samples:
    """Run a few images again. An engine here gives its own outputs, and otherwise its graph does.

    Images with detections come first, in the order of their hashes, so that runs choose alike.
    """
    detector = backend.detector
    if not (detector.head.unscored or detector.other_outputs):
        return {}
    run: Callable[[Pixels], Tensors]
    if isinstance(backend, GpuBackend) and backend.info.engine:
        run = backend.every_output
    else:
        assert graph
        run = _on_the_cpu(graph, detector)
    is_empty = np.bincount(found.deployed.image, minlength=len(found.images)) == 0
    order = np.lexsort(([str(image.sha256) for image in found.images], is_empty))
    images = [found.images[number] for number in order[:_IMAGES]]
    paths = [Path(str(image.path)) for image in images]
    return {
        str(image.sha256): _sample(detector, run(pixels.repeat(detector.batch, 0)))
        for image, pixels in zip(images, detector.letterboxed(paths, how.exif), strict=True)
    }


def _on_the_cpu(graph: OnnxFile, detector: Detector) -> Callable[[Pixels], Tensors]:
    session = Session(graph.proto, graph.path)
    names = [*(one.name for one in detector.outputs), *detector.other_outputs]

    def run(pixels: Pixels) -> Tensors:
        images = detector.network_input(pixels)
        return dict(zip(names, session.run(names, {detector.input: images}), strict=True))

    return run


def _sample(detector: Detector, outputs: Tensors) -> Sample:
    layout, head = layout_of(detector), detector.head
    others = {name: _spaced(layout.steady_output(name, outputs)) for name in detector.other_outputs}
    if head.graph_nms and head.unscored:
        return _of_detections(outputs[head.output][0].astype(np.float32), others)
    if head.best_class or not head.anchors:
        return Sample(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros((0, 0)), others)
    table = outputs[head.output][0].astype(np.float32)
    rows = table.T if head.transposed else table
    scores = _scores(head, rows)
    anchors = np.argsort(-scores, kind="stable")[:_ANCHORS]
    sizes = np.sqrt(np.abs(rows[anchors, 2:4].prod(1)))
    columns = np.delete(rows[anchors], head.scored_columns, 1)
    return Sample(anchors, scores[anchors], sizes, columns, others)


def _of_detections(rows: Floats, others: dict[str, Floats]) -> Sample:
    """Rounding reorders final detections, so each is known by its class and its centre's cell."""
    rows = rows[np.isfinite(rows[:, :6]).all(1)]
    rows = rows[np.argsort(-rows[:, 4], kind="stable")[:_ANCHORS]]
    column, row = np.clip((rows[:, :2] + rows[:, 2:4]) // (2 * _CELL), 0, _MOST_CELLS - 1).T
    anchors = (
        rows[:, 5].astype(int) * _MOST_CELLS + row.astype(int)
    ) * _MOST_CELLS + column.astype(int)
    sizes = np.sqrt(np.abs((rows[:, 2:4] - rows[:, :2]).prod(1)))
    return Sample(anchors, rows[:, 4], sizes, rows[:, 6:], others)


def _scores(head: Head, rows: Floats) -> Floats:
    best = rows[:, head.first_class : head.first_class + head.classes].max(1)
    return np.asarray(best * rows[:, 4] if head.objectness else best)


def _spaced(output: Floats) -> Floats:
    """Take values from all over it. A step that divided a side would keep to a few columns."""
    step = math.ceil(output.size / _VALUES)
    while math.gcd(step, output.size) > 1:
        step += 1
    return np.asarray(output.ravel()[::step], np.float32)
