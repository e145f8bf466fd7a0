"""Decode and letterbox images on threads, a little ahead of whoever consumes the batches."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.boxes import Pixels
from trteval.data.images.cache import Facts, ImageCache
from trteval.data.images.decode import SIXTEEN_BITS, Encoded, Frame, open_image
from trteval.data.images.letterbox import PAD_GREY, Letterbox, Size
from trteval.data.images.video import frame_number
from trteval.data.images.views import UNTOUCHED, View
from trteval.progress import Stopwatch
from trteval.settings.data import YOLOV5_RESIZE

_HUGE_PIXELS = 30_000_000
_HUGE_IMAGE = threading.Lock()
_DARK = 64  # what 14 bits come to
TOO_DARK = "16-bit images that come out nearly black"


class Loaded(NamedTuple):
    """What was learned of one image on the way into its batch."""

    path: Path
    sha256: str
    letterbox: Letterbox
    repairs: list[str]
    stage_ms: dict[str, float]


@dataclass(frozen=True, eq=False)
class Batch:
    """`pixels` is (batch, height, width, 3) RGB. Slots past the real `images` are grey."""

    pixels: Pixels
    images: list[Loaded]


def memory_guard(image: Encoded | Frame) -> AbstractContextManager[object]:
    """Huge images are decoded one at a time, so that memory does not grow with the workers."""
    width, height = image.header.size
    return _HUGE_IMAGE if width * height > _HUGE_PIXELS else nullcontext()


def load_batches(
    paths: Sequence[Path],
    canvas: Size,
    batch: int,
    workers: int,
    resize: str = YOLOV5_RESIZE,
    exif: bool = True,
    view: View = UNTOUCHED,
    canvases: Sequence[Size] = (),
    cache: ImageCache | None = None,
) -> Generator[Batch, None, None]:
    """Yield batches in order, each in memory of its own. Close the generator to stop early.

    With `canvases`, each image is scaled to fit `canvas` and then padded to its own.
    """
    pool = ThreadPoolExecutor(workers, thread_name_prefix="trteval-decode")
    in_order = ThreadPoolExecutor(1, thread_name_prefix="trteval-video")

    def load(path: Path, out: Pixels) -> Future[Loaded]:
        read: Callable[[], Encoded | Frame] = partial(open_image, path, exif)
        if frame_number(path) is not None:
            read = in_order.submit(read).result
        paint = partial(_paint, read, out, canvas, resize, view)
        if cache:
            paint = partial(cache.fill, out, path, (canvas, resize, exif, view), paint)
        return pool.submit(lambda: Loaded(path, *paint()))

    def start(first: int) -> tuple[Pixels, list[Future[Loaded]]]:
        width, height = canvases[first] if canvases else canvas
        pixels = np.empty((batch, height, width, 3), np.uint8)
        group = paths[first : first + batch]
        pixels[len(group) :] = PAD_GREY
        return pixels, list(map(load, group, pixels))

    try:
        started = map(start, range(0, len(paths), batch))
        ahead = deque(itertools.islice(started, 2 + workers // batch))
        while ahead:
            pixels, jobs = ahead.popleft()
            images = [job.result() for job in jobs]
            ahead.extend(itertools.islice(started, 1))
            yield Batch(pixels, images)
    finally:
        pool.shutdown(cancel_futures=True)
        in_order.shutdown(cancel_futures=True)


def _paint(
    read: Callable[[], Encoded | Frame],
    out: Pixels,
    fit: Size,
    resize: str,
    view: View,
) -> Facts:
    watch = Stopwatch()
    with watch.stage("decode"):
        sha256 = (image := read()).sha256
    with memory_guard(image):
        with watch.stage("decode"):
            bgr = image.decode()
        with watch.stage("letterbox"):
            native, canvas = (Size(pixels.shape[1], pixels.shape[0]) for pixels in (bgr, out))
            letterbox = replace(Letterbox.fit(native, fit, resize), canvas=canvas)
            letterbox.paint(view.of(bgr), out)
    repairs = image.header.repairs
    if SIXTEEN_BITS in repairs and bgr.max() < _DARK:
        repairs = [*repairs, TOO_DARK]
    return Facts(sha256, letterbox, repairs, watch.stage_ms)
