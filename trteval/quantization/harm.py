"""Harm: how far scores and boxes differ from the FP32 model's on objects. It needs no labels."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from trteval.boxes import Floats
from trteval.model.head import Head
from trteval.progress import Progress
from trteval.quantization.float_model import FloatModel
from trteval.quantization.int8 import write_qdq
from trteval.quantization.stepper import Stepper

_IMAGES = 64
_LIVE_SCORE = 0.02
LEAST_SIDE = 4  # pixels


class Reference:
    """The FP32 model's outputs for some images, on the anchors that see something."""

    def __init__(self, head: Head, outputs: Iterable[Floats]) -> None:
        self._head = head
        self._images = []
        for rows in map(self._rows, outputs):
            presence = rows[:, 4] if head.objectness else rows[:, 4:].max(1)
            live = np.flatnonzero(presence > _LIVE_SCORE)
            self._images.append((live, rows[live]))
        self.mass = sum(float(self._scores(rows).max(1).sum()) for _, rows in self._images)

    def harm(self, outputs: Iterable[Floats]) -> float:
        """The squared change in scores, and in boxes against their size, for each unit of score."""
        total = 0.0
        for (live, expected), output in zip(self._images, outputs, strict=True):
            actual, scores = self._rows(output)[live], self._scores(expected)
            sides = np.tile(np.maximum(expected[:, 2:4], LEAST_SIDE), 2)
            moved = np.square((actual[:, :4] - expected[:, :4]) / sides).sum(1)
            total += float(np.square(self._scores(actual) - scores).sum() + scores.max(1) @ moved)
        return total / self.mass if self.mass else 0.0

    def _rows(self, output: Floats) -> Floats:
        return np.asarray(output[0].T if self._head.transposed else output[0])

    def _scores(self, rows: Floats) -> Floats:
        return rows[:, 5:] * rows[:, 4:5] if self._head.objectness else rows[:, 4:]


def measure_harm(
    source: FloatModel, ranges: Mapping[str, float], paths: Sequence[Path], progress: Progress
) -> dict[str, float] | None:
    """The harm of each convolution, by output, in INT8 alone. None if the model sees nothing."""
    layout, head = source.probe, source.detector.head
    walk = Stepper(layout.model, source.inputs(source.affordable(paths, _IMAGES, 1)), source.path)
    reference = Reference(head, walk.finish(layout.model, head.output))
    if not reference.mass:
        return None
    harm = {}
    for done, conv in enumerate(layout.convs):
        progress("Measuring each layer's harm", done, len(layout.convs))
        walk.advance_to(conv.at)
        variant = write_qdq(layout, [conv.at], ranges)
        harm[conv.output] = reference.harm(walk.finish(variant, head.output))
    return harm
