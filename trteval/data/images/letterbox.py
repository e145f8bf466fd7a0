"""Fit an image into the model's input, and bring boxes back, by one of several conventions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from trteval.boxes import Floats, Pixels
from trteval.settings.data import YOLOV5_RESIZE

PAD_GREY = 114


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class Letterbox:
    """Where an image of size `native` lies, at size `resized`, in an input of size `canvas`."""

    native: Size
    resized: Size
    canvas: Size
    resize: str = YOLOV5_RESIZE

    @classmethod
    def fit(cls, native: Size, canvas: Size, resize: str = YOLOV5_RESIZE) -> Letterbox:
        ratio = min(canvas.height / native.height, canvas.width / native.width)
        # Truncated, as YOLOv5 does: 638 * (640 / 638) falls just short of 640 and becomes 639.
        whole = math.ceil if resize == "round-up" else math.floor
        sides = (
            min(max(whole(side * ratio), 1), most)
            for side, most in zip(native, canvas, strict=True)
        )
        return cls(native, canvas if resize == "stretch" else Size(*sides), canvas, resize)

    @property
    def margin(self) -> tuple[float, float]:
        """Half of the missing width and height. The pixels start at its floor."""
        if self.resize == "top-left":
            return 0, 0
        return (
            (self.canvas.width - self.resized.width) / 2,
            (self.canvas.height - self.resized.height) / 2,
        )

    @property
    def gain(self) -> tuple[float, float]:
        """The scale that x and y are brought back by. YOLOv5 uses the height's for both."""
        x, y = self.resized.width / self.native.width, self.resized.height / self.native.height
        return (x if self.resize == "stretch" else y), y

    @property
    def averages(self) -> bool:
        """Whether the image is resized by area, and not linearly."""
        shrinks = self.native.width > self.resized.width or self.native.height > self.resized.height
        return shrinks and self.resize not in ("linear", "stretch")

    def paint(self, bgr: Pixels, out: Pixels) -> None:
        """Write the native BGR image into `out`, (height, width, 3), as padded RGB."""
        resized = bgr
        if self.resized != self.native:
            method = cv2.INTER_AREA if self.averages else cv2.INTER_LINEAR
            resized = np.asarray(cv2.resize(bgr, self.resized, interpolation=method))
        left, top = map(int, self.margin)
        right, bottom = left + self.resized.width, top + self.resized.height
        rows = out[top:bottom]
        for margin in (out[:top], out[bottom:], rows[:, :left], rows[:, right:]):
            margin.fill(PAD_GREY)
        cv2.cvtColor(resized, cv2.COLOR_BGR2RGB, out[top:bottom, left:right])

    def to_native(self, canvas_xyxy: Floats) -> Floats:
        return to_native(canvas_xyxy, [self], [len(canvas_xyxy)])


def to_native(canvas_xyxy: Floats, fits: Sequence[Letterbox], counts: Sequence[int]) -> Floats:
    """Boxes on the canvas as boxes clipped to their native images, in the same float type.

    `counts` says how many of the boxes belong to each of the `fits`.
    """
    rows = [(*fit.margin * 2, *fit.gain * 2, *fit.native * 2) for fit in fits]
    columns = np.array(rows, canvas_xyxy.dtype).reshape(-1, 3, 4).swapaxes(0, 1)
    margin, gain, size = columns.repeat(counts, 1)
    return np.asarray(np.minimum(np.maximum((canvas_xyxy - margin) / gain, 0), size))


def round_trip(native_xyxy: Floats, fits: Sequence[Letterbox], counts: Sequence[int]) -> Floats:
    """Labels as YOLOv5 matches them: scaled by each axis's own ratio, and back by `gain`."""
    rows = [((fit.resized.width / fit.native.width) / fit.gain[0], 1, *fit.native) for fit in fits]
    stretch, size = np.tile(np.reshape(rows, (-1, 2, 2)), 2).swapaxes(0, 1).repeat(counts, 1)
    return np.asarray(np.minimum(np.maximum(native_xyxy * stretch, 0), size))
