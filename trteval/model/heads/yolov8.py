"""The head of YOLOv8 and YOLOv5u: one output of (batch, 4 + classes, cells), with no objectness."""

from collections.abc import Iterator
from dataclasses import replace

from trteval.model.head import Head
from trteval.model.head_layout import Signature
from trteval.model.heads.yolov5 import Yolov5Head, without_masks


class Yolov8Head(Yolov5Head):
    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        for one in model.outputs:
            if len(one.shape) == 3 and one.shape[2] in model.cell_counts and one.shape[1] > 4:
                table = {"table": replace(one, shape=(model.batch, *one.shape[1:]))}
                head = Head(one.name, one.shape[2], one.shape[1] - 4, outputs=table)
                yield without_masks(replace(head, objectness=False, transposed=True), model)


LAYOUT = Yolov8Head
