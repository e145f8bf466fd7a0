"""YOLOv5's head: one output of (batch, anchors, 5 + classes), perhaps with masks or landmarks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.errors import InputError
from trteval.model.head import Columns, Head, Unscored
from trteval.model.head_layout import DECODE, Arrays, HeadLayout, Signature, runs_down
from trteval.model.heads import deepstream, yolox

IN_PIXELS = "They are shares of the input, so export it with boxes in pixels"
_CORNERS = "its boxes are two corners. Export it with centres and sizes, as YOLOv5 does"
_NO_PROBABILITY = 16  # a coarse INT8 output overshoots 1, but not by this much
_MASK_COEFFICIENTS = 32
_NO_OBJECT = 0.05  # class probabilities add up to about 1 anywhere, and final scores to nearly 0


class Yolov5Head(HeadLayout):
    read_on_gpu = True

    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        for one in model.outputs:
            is_capped = one.shape[-1:] in ((6,), (7,)) and one.shape[1] < 1000  # as after an NMS
            if len(one.shape) == 3 and one.shape[1] in model.anchor_counts and one.shape[2] > 5:
                table = replace(one, shape=(model.batch, *one.shape[1:]))
                head = Head(one.name, one.shape[1], one.shape[2] - 5, outputs={"table": table})
                if model.has_anchor_rows or not is_capped:
                    yield without_masks(head, model)

    @property
    def columns(self) -> str:
        head = self.head
        parts = ["centre x, centre y, width, height in pixels", *["objectness"][: head.objectness]]
        parts.append(f"{head.classes} classes")
        if head.unscored:
            parts.insert(len(parts) - (head.first_class > 4 + head.objectness), head.unscored.what)
        return ", ".join(parts)

    def decode(self, arrays: Arrays, images: int) -> Iterable[Floats]:
        if not self.head.unscored:
            return arrays[0][:images]
        return arrays[0][:images].take(self.head.scored_columns, 1 if self.head.transposed else 2)

    def columns_for_a_board(self) -> Columns:
        return Columns(
            transposed=self.head.transposed,
            corners=False,
            objectness=(0, 4) if self.head.objectness else None,
            scores=(0, self.head.first_class),
            score_count=self.head.classes,
            index=None,
        )

    def is_ambiguous(self, graph: onnx.GraphProto | None) -> bool:
        classes_differ = len(self.detector.names or ()) != self.head.classes
        return classes_differ or deepstream.may_fit(self.head, graph)

    def settled(self, blank: Arrays, graph: onnx.GraphProto | None) -> Head:
        head, table, names = self.head, self._rows(blank[0]), self.detector.names
        if deepstream.fits(table, graph):
            return deepstream.DeepStreamHead(self.detector).settled(blank, graph)
        if head.unscored or (graph and yolox.classes_in(graph) == head.classes):
            return head
        start, low, high = 4 + head.objectness, table.min(0), table.max(0)
        probable, pixels = (
            (low > -0.5) & (high <= 1.01),
            np.flatnonzero(high[4:] > _NO_PROBABILITY) + 4,
        )
        if probable[4] and len(pixels) > 1:
            # A point is x and y, and in some heads a confidence after them.
            end = int(pixels[-1] + 1 + probable[pixels[0] : pixels[-1]].any())
            first, stop = (end, head.width) if pixels[0] == start else (start, int(pixels[0]))
            if stop > first:
                return replace(
                    head, classes=stop - first, unscored=Unscored("landmarks", head.width, first)
                )
        if probable[4:-_MASK_COEFFICIENTS].all() and (low[4:] < -0.5).sum() > 1:
            return _less_masks(head, _MASK_COEFFICIENTS)
        scores = np.median(table[:, 5:].sum(1)) if table[:, :4].any(1).all() else 1
        has_room = len(names) == head.classes + 1 if names else scores > 0
        if head.objectness and has_room and scores < _NO_OBJECT:
            return replace(head, classes=head.classes + 1, objectness=False)
        return head

    def check_blank(self, arrays: Arrays) -> None:
        """A real head has a box at every anchor, even on a blank image."""
        size, table = self.detector.size, self._rows(arrays[0])[:, self.head.scored_columns]
        dense, low, farthest = table[:, :4].any(1).all(), table[:, 4:].min(), table[:, :2].max()
        causes = {
            f"it gives a score of {low:.3g}, so its output is not decoded to probabilities. "
            f"{DECODE}": low < -2,
            f"its boxes are not decoded to pixels: in an input of {size}, no centre is past "
            f"{farthest:.3g}. {IN_PIXELS if runs_down(table) else DECODE}": dense
            and farthest < max(size) / 6,
            _CORNERS: dense and (table[:, 2:4] >= table[:, :2]).all(),
        }
        if cause := next(filter(causes.get, causes), None):
            raise InputError(f"{self.detector.path}: {cause}.")

    def _rows(self, batch: Floats) -> Floats:
        raw = batch[0].astype(np.float32)
        return np.asarray(np.nan_to_num(raw.T if self.head.transposed else raw, posinf=0, neginf=0))


LAYOUT = Yolov5Head


def without_masks(head: Head, model: Signature) -> Head:
    """A segmentation model's prototypes show how many of the last columns are coefficients."""
    quarter = model.size.height // 4, model.size.width // 4
    prototypes = [one for one in model.outputs if one.shape[2:] == quarter]
    return _less_masks(head, prototypes[0].shape[1]) if prototypes else head


def _less_masks(head: Head, coefficients: int) -> Head:
    if head.classes <= coefficients:
        return head
    masks = Unscored("masks", head.width, head.first_class)
    return replace(head, classes=head.classes - coefficients, unscored=masks)
