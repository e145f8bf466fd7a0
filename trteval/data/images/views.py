"""The views of an image: the picture moved by a few pixels, as if the camera had turned a little.

That draws the rounding noise of FP16 and INT8 afresh. Whole pixels are copied, so a view is as
sharp as the image, and the same on every machine. `benchmarks/views.py` compares other kinds.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from trteval.boxes import Floats, Pixels
from trteval.data.images.letterbox import Size
from trteval.settings.data import MOST_VIEWS

_SIDE = 640  # a step is one pixel of an image this long, and in proportion for a longer one


def step_in(size: Size) -> int:
    return max(round(max(size) / _SIDE), 1)


@dataclass(frozen=True)
class View:
    """The picture moves `right` and `down` by so many steps. Its size stays."""

    right: int = 0
    down: int = 0

    def pixels(self, size: Size) -> tuple[int, int]:
        return self.right * step_in(size), self.down * step_in(size)

    def of(self, bgr: Pixels) -> Pixels:
        """The edge that the picture moves away from is repeated, and the opposite one cut."""
        height, width = bgr.shape[:2]
        x, y = self.pixels(Size(width, height))
        if not (x or y):
            return bgr
        edges = max(y, 0), max(-y, 0), max(x, 0), max(-x, 0)
        grown = np.asarray(cv2.copyMakeBorder(bgr, *edges, cv2.BORDER_REPLICATE), np.uint8)
        return grown[edges[1] :, edges[3] :][:height, :width]

    def to_image(self, xyxy: Floats, size: Size) -> Floats:
        """Boxes in this view as boxes in the image, so that the image's labels apply."""
        shift, most = np.array([self.pixels(size) * 2, size * 2], xyxy.dtype)
        return np.clip(xyxy - shift, 0, most) if shift.any() else xyxy


UNTOUCHED = View()


def shifts(count: int, reach: int) -> list[View]:
    """Distinct views, the untouched image first. Any first few are evenly spread."""
    side = 2 * reach + 1
    # Roberts' R2 sequence, whose steps are the inverse of the plastic number and its square.
    points = (0.5 + np.arange(side**3)[:, None] * [0.7548776662, 0.5698402910]) % 1
    steps = (points * side).astype(int) - reach
    return list(dict.fromkeys(View(*step) for step in steps.tolist()))[:count]


VIEWS = shifts(MOST_VIEWS, 5)  # stored runs rely on this order
