"""Fit an image into the model's input, and bring boxes back, by one of several conventions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from trteval.boxes import Floats, Pixels
from trteval.settings.data import AS_YOLOV5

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
    resize: str = AS_YOLOV5.resize

    @classmethod
    def fit(cls, native: Size, canvas: Size, resize: str = AS_YOLOV5.resize) -> Letterbox:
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
        x, y = (new / old for new, old in zip(self.resized, self.native, strict=True))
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
        for margin in (out[:top], out[bottom:], out[:, :left], out[:, right:]):
            margin.fill(PAD_GREY)
        cv2.cvtColor(resized, cv2.COLOR_BGR2RGB, out[top:bottom, left:right])

    def to_native(self, canvas_xyxy: Floats) -> Floats:
        """Boxes on the canvas as boxes clipped to the native image, in the same float type."""
        margin, gain = np.array([self.margin * 2, self.gain * 2], canvas_xyxy.dtype)
        return self._clip((canvas_xyxy - margin) / gain)

    def round_trip(self, native_xyxy: Floats) -> Floats:
        """Labels as YOLOv5 matches them: scaled by each axis's own ratio, and back by `gain`."""
        stretch = (self.resized.width / self.native.width) / self.gain[0]
        return self._clip(native_xyxy * np.array([stretch, 1, stretch, 1]))

    def _clip(self, xyxy: Floats) -> Floats:
        clipped: Floats = np.minimum(np.maximum(xyxy, 0), np.array(self.native * 2, xyxy.dtype))
        return clipped
