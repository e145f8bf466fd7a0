"""A graph that gives final detections: after its own NMS, or YOLOv10's and YOLO26's TopK."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from trteval.boxes import Detections, Floats
from trteval.errors import InputError
from trteval.model.head import Head, Output, Unscored
from trteval.model.head_layout import ORIENTED, Arrays, HeadLayout, Selected, Signature
from trteval.model.parts import Tensors
from trteval.model.selection import table_before_selection
from trteval.settings.nms import NmsSettings, Thresholds
from trteval.system import input_limits

MOST_ROWS = 1000  # of a model that needs no NMS
_MASK_COEFFICIENTS = 32
_APPLY_AFTERWARDS = ("--conf", "--deploy-conf", "--class-conf", "--max-det")
_ROLES = {"class_id": "class|label|cls", "score": "score|conf"}


class InGraphNms(HeadLayout):
    """Its outputs are a `table`; or `xyxy`, `score`, `class_id` and perhaps a `count`."""

    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        roles = _find_roles(model)
        if model.nms and roles and (model.surely_has_nms or not model.has_anchor_rows):
            roles = {role: model.bounded(output) for role, output in roles.items()}
            first = next(iter(roles.values()))
            yield Head(
                first.name,
                0,
                len(model.names or ()),
                objectness=False,
                graph_nms=model.nms,
                outputs=roles,
                unscored=_unscored(first),
            )

    @property
    def columns(self) -> str:
        outputs, corners = self.head.outputs, "x1, y1, x2, y2"
        if "table" not in outputs:
            return ", ".join(f"{role} in {output.name}" for role, output in outputs.items())
        if outputs["table"].shape[1:] == (7,):
            return f"image, {corners}, class, score"
        return f"{corners}, score, class" + (
            f", {more.what}" if (more := self.head.unscored) else ""
        )

    def rows(self, arrays: Arrays) -> Floats:
        """Give a batch's detections as float32 rows of image, corners, class and score."""
        return _rows(dict(zip(self.head.outputs, arrays, strict=True)))

    def decode(self, arrays: Arrays, images: int) -> Iterator[Selected]:
        rows = self.rows(arrays)
        finite = np.isfinite(rows).all(1)
        live = rows[finite & (rows[:, 6] != 0) & (rows[:, 6] != -1)]  # padding has these scores
        self._require_sound(live)
        live[:, 3:5] = np.maximum(live[:, 3:5], live[:, 1:3])  # a negative side becomes 0
        live = live[np.argsort(-live[:, 6], kind="stable")]
        for image in range(images):
            own = live[live[:, 0] == image]
            detections = Detections(own[:, 1:5], own[:, 6], own[:, 5].astype(np.int32))
            yield Selected(detections, int((rows[~finite, 0] == image).sum()))

    def check_blank(self, arrays: Arrays) -> None:
        if (table := self.head.outputs.get("table")) and table.shape[2:] in ((5,), (7,)):
            cause = ORIENTED if table.shape[2] == 7 else f"its output, {table}, has no classes"
            raise InputError(f"{self.detector.path}: {cause}.")

    def head_for_harm(self, model: onnx.ModelProto, blank: Tensors) -> Head | None:
        return table_before_selection(model, blank, self.detector)

    def nms_settings(self, thresholds: Thresholds) -> tuple[NmsSettings, NmsSettings]:
        """Keep only the confidence and the cap, since the graph's NMS is never repeated."""
        for flag in thresholds.given:
            if flag not in _APPLY_AFTERWARDS:
                raise InputError(
                    f"{self.detector.path}: its NMS is {self.head.graph_nms}, so {flag} cannot "
                    "apply. Leave the option out, or export the model without NMS."
                )
        return thresholds.scored.in_graph(), thresholds.deployed.in_graph()

    def _require_sound(self, rows: Floats) -> None:
        whole, classes = rows[:, [0, 5]], self.head.classes
        bounds = (self.detector.batch, classes or input_limits.CLASSES.most)
        sound = ((whole % 1 == 0) & (whole >= 0) & (whole < bounds)).all(1)
        sound &= (rows[:, 6] > 0) & (rows[:, 6] <= 1.01)
        # A faint box may have a negative side. Where most do, they are not corners.
        is_upright = (rows[:, 3:5] >= rows[:, 1:3]).all(1)
        if rows[~is_upright, 6].sum() > rows[is_upright, 6].sum():
            sound &= is_upright
        if not sound.all():
            odd = ", ".join(f"{value:.4g}" for value in rows[sound.argmin()])
            expected = self.columns + (f", with {classes} classes" if classes else "")
            raise InputError(
                f"{self.detector.path}: its final detections are not {expected}. "
                f"Read that way, one detection's image, corners, class and score are {odd}. "
                "Export it without NMS."
            )


LAYOUT = InGraphNms


def _rows(arrays: dict[str, NDArray[Any]]) -> Floats:
    """Any of the forms, as float32 rows of image, corners, class and score."""
    if (table := arrays.get("table")) is not None:
        if table.shape[1:] == (7,):
            return table.astype(np.float32)
        arrays = {"xyxy": table[..., :4], "score": table[..., 4], "class_id": table[..., 5]}
    xyxy = arrays["xyxy"] if arrays["xyxy"].ndim == 3 else arrays["xyxy"][None]
    image, place = np.indices(xyxy.shape[:2]).reshape(2, -1)
    columns = (image, xyxy.reshape(-1, 4), arrays["class_id"].ravel(), arrays["score"].ravel())
    rows = np.column_stack(columns).astype(np.float32)
    return rows[place < arrays["count"].ravel()[image]] if "count" in arrays else rows


def _unscored(table: Output) -> Unscored | None:
    if len(table.shape) < 3 or (width := table.shape[2]) <= 6:
        return None
    return Unscored("masks" if width == 6 + _MASK_COEFFICIENTS else "landmarks", width, 6)


def _find_roles(model: Signature) -> dict[str, Output] | None:
    """None for outputs in an unknown form. Their values are checked as they arrive."""
    batch = model.batch
    outputs = [one for one in model.outputs if len(one.shape) < 4]  # without masks' prototypes

    def holds_rows(output: Output, width: int) -> bool:
        shape = output.shape
        return (len(shape) == 3 or (len(shape) == 2 and batch == 1)) and shape[-1] == width

    if len(outputs) == 1:
        [one] = outputs
        is_known = holds_rows(one, 6) or one.shape[1:] == (7,) or _is_wide_table(one, model)
        return {"table": one} if is_known else None
    boxes = [one for one in outputs if holds_rows(one, 4) and one.dtype.startswith("float")]
    if not boxes:
        return None
    roles = {"xyxy": max(boxes, key=lambda one: len(one.shape))}
    rows = roles["xyxy"].shape[:-1]
    columns = [one for one in outputs if one.shape in (rows, (*rows, 1))]
    for role, words in _ROLES.items():
        named = [one for one in columns if re.search(words, one.name, re.IGNORECASE)]
        typed = [one for one in columns if one.dtype.startswith("int") == (role == "class_id")]
        if len(found := named if len(named) == 1 else typed) == 1:
            roles[role] = found[0]
    rest = [one for one in outputs if one not in roles.values()]
    if len(rest) == 1 and abs(math.prod(rest[0].shape)) in (1, batch):
        roles["count"] = rest.pop()
    return None if rest or len(set(roles.values())) < 3 + ("count" in roles) else roles


def _is_wide_table(output: Output, model: Signature) -> bool:
    """Whether it may hold detections with masks or landmarks, or a DETR's queries."""
    if len(output.shape) != 3:
        return False
    rows, width = output.shape[1:]
    could_be_raw = rows in model.anchor_counts or width in model.cell_counts
    return 0 < rows <= MOST_ROWS and width > 4 and (model.surely_has_nms or not could_be_raw)
