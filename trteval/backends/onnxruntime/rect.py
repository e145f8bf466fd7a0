"""YOLOv5's rectangular validation: images of a like shape share an input that just fits."""

import math
from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np

from trteval.backends.onnxruntime.backend import OrtBackend
from trteval.data.images.batches import Batch, load_batches
from trteval.data.images.cache import ImageCache
from trteval.data.images.decode import read_size
from trteval.data.images.letterbox import Size
from trteval.data.images.views import View

_BATCH, _SPARE = 32, 0.5  # as in YOLOv5's validation. The spare room is in strides.


class RectBackend(OrtBackend):
    """For a graph whose height and width are symbolic. Images go through it one at a time."""

    fixed_size = False

    def batches(
        self,
        paths: Sequence[Path],
        workers: int,
        exif: bool,
        view: View,
        cache: ImageCache | None,
    ) -> Generator[Batch, None, None]:
        sizes, square = [read_size(path, exif) for path in paths], self.detector.size
        canvases = rect_canvases(sizes, square.width, self._model.stride)
        resize = self.detector.input_format.resize
        return load_batches(paths, square, 1, workers, resize, exif, view, canvases, cache)


def rect_canvases(sizes: Sequence[Size], side: int, stride: int) -> list[Size]:
    tallness = np.array([size.height / size.width for size in sizes])
    order, canvases = tallness.argsort(kind="stable"), dict[int, Size]()
    for group in np.split(order, range(_BATCH, len(order), _BATCH)):
        shares = min(1 / tallness[group].min(), 1), min(tallness[group].max(), 1)
        canvas = Size(*(math.ceil(share * side / stride + _SPARE) * stride for share in shares))
        canvases |= dict.fromkeys(group.tolist(), canvas)
    return [canvases[n] for n in range(len(sizes))]
