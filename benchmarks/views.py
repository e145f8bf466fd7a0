"""Which kind of view narrows the interval the most, and changes the images the least.

python benchmarks/views.py FOLDER
"""

from dataclasses import dataclass

import cv2
import numpy as np
from view_runs import detections, enter_folder

from trteval.data.images.letterbox import PAD_GREY
from trteval.data.images.views import UNTOUCHED, shifts
from trteval.metrics.matching import match, pooled
from trteval.metrics.weighted import class_mean, weighted_ap
from trteval.settings.verdict import Resampling
from trteval.verdict.agreement import agreement, sum_by_image
from trteval.verdict.bootstrap import change, draw_weights

IMAGES, VIEWS = 256, 8


@dataclass(frozen=True)
class Noise:
    """Each value changes by up to one grey level."""

    seed: int

    def of(self, bgr):
        noise = np.random.default_rng(self.seed).integers(-1, 2, bgr.shape, np.int16)
        return np.clip(bgr + noise, 0, 255).astype(np.uint8)

    def to_image(self, xyxy, size):
        return xyxy


@dataclass(frozen=True)
class Border:
    """The picture shrinks into a grey border of up to 4% a side."""

    seed: int

    def _inside(self, size):
        left, top, spare = np.random.default_rng(self.seed).uniform(0, 0.04, 3)
        inner = np.round(np.multiply(size, 1 - max(left, top) - spare)).astype(int)
        return (np.multiply(size, [left, top])).astype(int), inner

    def of(self, bgr):
        (x, y), (width, height) = self._inside(bgr.shape[1::-1])
        view = np.full_like(bgr, PAD_GREY)
        view[y : y + height, x : x + width] = cv2.resize(bgr, (width, height))
        return view

    def to_image(self, xyxy, size):
        corner, inner = self._inside(size)
        return np.clip((xyxy - np.tile(corner, 2)) * np.tile(size / inner, 2), 0, size * 2)


KINDS = {
    **{f"shifts up to {reach}": shifts(VIEWS, reach)[1:] for reach in (2, 5, 12)},
    "grey borders": list(map(Border, range(1, VIEWS))),
    "noise": list(map(Noise, range(1, VIEWS))),
}

enter_folder()
weights = draw_weights(Resampling(), np.arange(IMAGES))
print("Views of the default INT8 against FP32. Drift is the mean of 100 - IoU between their boxes.")
for kind, views in {"untouched": [], **KINDS}.items():
    runs = [
        [detections(name, view, IMAGES) for view in (UNTOUCHED, *views)]
        for name in ("fp32", "good")
    ]
    matches = [[match(data.dataset, data.results) for data in run] for run in runs]
    widths = []
    for count in (4, VIEWS):
        found = change([class_mean(weighted_ap(pooled(m[:count]), weights)) for m in matches], 0.95)
        widths.append((found.high - found.low) * 50)
    others = slice(bool(views), None)
    own = np.mean([class_mean(weighted_ap(one, weights[:1])) for one in matches[0][others]])
    drift = agreement(list(map(sum_by_image, *runs))[others], weights, 0).box_drift.value
    print(
        f"{kind:16} change {found.value * 100:+.2f}, half-width {widths[0]:.2f} with 4 and "
        f"{widths[1]:.2f} with {VIEWS}. FP32's AP {own * 100:.2f}, drift {drift * 100:.2f}",
        flush=True,
    )
