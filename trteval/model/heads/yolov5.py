"""YOLOv5's head: one output of (batch, anchors, 5 + classes), with objectness."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from trteval.boxes import Floats
from trteval.errors import InputError
from trteval.model.head import Head
from trteval.model.head_layout import (
    DEEPSTREAM,
    LANDMARKS,
    SEGMENTATION,
    Arrays,
    HeadLayout,
    Signature,
)

_DECODE = "Export the detector with its decoding"
_CORNERS = "its boxes are two corners. Export it with centres and sizes, as YOLOv5 does"
_NO_PROBABILITY = 16  # a coarse INT8 output overshoots 1, but not by this much
_MASK_COEFFICIENTS = 32


class Yolov5Head(HeadLayout):
    output_is_table = True

    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        for one in model.outputs:
            if len(one.shape) == 3 and one.shape[1] in model.anchor_counts and one.shape[2] > 5:
                table = replace(one, shape=(model.batch, *one.shape[1:]))
                yield Head(one.name, one.shape[1], one.shape[2] - 5, outputs={"table": table})

    @property
    def columns(self) -> str:
        objectness, classes = "objectness, " if self.head.objectness else "", self.head.classes
        return f"centre x, centre y, width, height in pixels, {objectness}{classes} classes"

    def decode(self, arrays: Arrays, images: int) -> Iterable[Floats]:
        return arrays[0][:images]

    def check_blank(self, arrays: Arrays, has_graph: bool) -> None:
        """A real head has a box at every anchor, even on a blank image."""
        head, size, raw = self.head, self.detector.size, arrays[0][0].astype(np.float32)
        table = np.nan_to_num(raw.T if head.transposed else raw, posinf=0, neginf=0)
        low, high = table[:, 4:].min(0), table[:, 4:].max(0)
        probable, dense = (low > -0.5) & (high <= 1.01), table[:, :4].any(1).all()
        last, farthest = table[:, -1], table[:, :2].max()
        indexes = head.channels in (6, 7) and (last % 1 == 0).all() and (last != 1).any()
        causes = {
            DEEPSTREAM: not has_graph and dense and indexes and (table[:, 4] % 1).any(),
            LANDMARKS: probable[0] and (high > _NO_PROBABILITY).sum() >= 2,
            SEGMENTATION: probable[0]
            and len(low) > _MASK_COEFFICIENTS
            and probable[:-_MASK_COEFFICIENTS].all()
            and (low < -0.5).sum() >= 2,
            f"it gives a score of {low.min():.3g}, so its output is not decoded to probabilities. "
            f"{_DECODE}": low.min() < -2,
            f"its boxes are not decoded to pixels: in an input of {size}, no centre is past "
            f"{farthest:.3g}. {_DECODE}, and not normalised": dense and farthest < max(size) / 6,
            _CORNERS: dense and (table[:, 2:4] >= table[:, :2]).all(),
        }
        if cause := next(filter(causes.get, causes), None):
            raise InputError(f"{self.detector.path}: {cause}.")


LAYOUT = Yolov5Head
