"""DeepStream-Yolo's exports, which give each anchor's box, best score and class.

Its versions differ in their columns and in the form of a box, so the values for a blank image tell.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trteval.boxes import Floats
from trteval.errors import InputError
from trteval.model.head import BestClass, Head
from trteval.model.head_layout import Arrays, HeadLayout, Signature


class DeepStreamHead(HeadLayout):
    """This recognises the three outputs. One output looks like YOLOv5's until it has been run."""

    read_on_gpu = True

    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        if len(model.outputs) != 3 or model.surely_has_nms:
            return
        outputs = sorted(model.outputs, key=lambda one: (one.shape[2:] != (4,), one.name))
        boxes, *columns = (replace(one, shape=(model.batch, *one.shape[1:])) for one in outputs)
        rows = boxes.shape[:2]
        is_split = boxes.shape[2:] == (4,) and all(c.shape in (rows, (*rows, 1)) for c in columns)
        if is_split and rows[1] in model.anchor_counts:
            roles = dict(zip(("boxes", "first", "second"), (boxes, *columns), strict=True))
            yield Head(boxes.name, rows[1], 0, objectness=False, outputs=roles)

    @property
    def columns(self) -> str:
        best, outputs = self.head.best_class, self.head.outputs
        assert best
        box = "x1, y1, x2, y2" if best.corners else "centre x, centre y, width, height"
        if "table" in outputs:
            return f"{box} in pixels, score, class" + (", objectness" if best.factor else "")
        score, index = (outputs[role].name for role, _ in (best.score, best.index))
        return f"{box} in pixels; the score is in {score}, and the class in {index}"

    def decode(self, arrays: Arrays, images: int) -> Floats:
        best, by_role = self.head.best_class, self._by_role(arrays, images)
        assert best
        boxes = next(iter(by_role.values()))[..., :4]
        score, index = (by_role[role][..., column] for role, column in (best.score, best.index))
        with np.errstate(all="ignore"):
            if best.factor:
                score = score * by_role[best.factor[0]][..., best.factor[1]]
            if best.corners:
                near, far = boxes[..., :2], boxes[..., 2:]
                boxes = np.concatenate([(near + far) * np.float32(0.5), far - near], 2)
        return np.dstack([boxes, score, index])

    def is_ambiguous(self, picks_class: bool | None) -> bool:
        return not self.head.best_class

    def settled(self, blank: Arrays, picks_class: bool | None) -> Head:
        by_role = {role: array[0] for role, array in self._by_role(blank, 1).items()}
        boxes = next(iter(by_role.values()))[:, :4]
        places = [
            (role, column)
            for role, array in by_role.items()
            for column in range(4 if array.shape[1] >= 4 else 0, array.shape[1])
        ]
        whole = [at for at in places if not np.nan_to_num(by_role[at[0]][:, at[1]] % 1).any()]
        if "table" in by_role:
            whole = [at for at in whole if at[1] == 5 and len(places) <= 3]
        elif whole[1:]:  # a coarse INT8 gives a blank image no score at all
            whole = [at for at in whole if re.search("class|label", self.head.outputs[at[0]].name)]
        if len(whole) != 1 or self.head.transposed:
            raise InputError(
                f"{self.detector.path}: it picks each anchor's best class, but its outputs, "
                f"{', '.join(map(str, self.detector.outputs))}, are not DeepStream-Yolo's box, "
                "score and class. Use YOLOv5's own export of the weights."
            )
        score, *factor = (at for at in places if at not in whole)
        corners = bool(np.mean((boxes[:, 2:] >= boxes[:, :2]).all(1)) > 0.99)
        return replace(
            self.head,
            layout="deepstream",
            classes=len(self.detector.names or ()),
            objectness=False,
            best_class=BestClass(corners, score, whole[0], *factor),
        )

    def check_blank(self, arrays: Arrays) -> None:
        if (farthest := np.nanmax(self.decode(arrays, 1)[..., :2])) < max(self.detector.size) / 6:
            raise InputError(
                f"{self.detector.path}: its boxes are not in pixels: no centre is past "
                f"{farthest:.3g}. Export it again, with its decoding."
            )

    def _by_role(self, arrays: Arrays, images: int) -> dict[str, Floats]:
        return {
            role: np.atleast_3d(array[:images]).astype(np.float32, copy=False)
            for role, array in zip(self.head.outputs, arrays, strict=True)
        }


LAYOUT = DeepStreamHead


def picks_a_class(table: Floats) -> bool:
    """Whether a table of 6 or 7 columns, with a box at every anchor, has a class in the sixth."""
    if table.shape[1] not in (6, 7) or not table[:, :4].any(1).all():
        return False
    return bool(
        not (table[:, 5] % 1).any() and (table[:, 5] != 1).any() and (table[:, 4] % 1).any()
    )
