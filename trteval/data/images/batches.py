"""Decode and letterbox images on threads, a little ahead of whoever consumes the batches."""

import itertools
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.boxes import Pixels
from trteval.data.images.decode import SIXTEEN_BITS, Encoded, open_image
from trteval.data.images.letterbox import PAD_GREY, Letterbox, Size
from trteval.data.images.views import UNTOUCHED, View
from trteval.progress import Stopwatch
from trteval.settings.data import AS_YOLOV5, Preprocessing
from trteval.system.files import sha256_of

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


def memory_guard(image: Encoded) -> AbstractContextManager[object]:
    """Huge images are decoded one at a time, so that memory does not grow with the workers."""
    width, height = image.header.size
    return _HUGE_IMAGE if width * height > _HUGE_PIXELS else nullcontext()


def load_batches(
    paths: Sequence[Path],
    canvas: Size,
    batch: int,
    workers: int,
    how: Preprocessing = AS_YOLOV5,
    view: View = UNTOUCHED,
) -> Generator[Batch, None, None]:
    """Yield batches in order, each in memory of its own. Close the generator to stop early."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="trteval-decode")

    def start(first: int) -> tuple[Pixels, list[Future[Loaded]]]:
        pixels = np.empty((batch, canvas.height, canvas.width, 3), np.uint8)
        group = paths[first : first + batch]
        pixels[len(group) :] = PAD_GREY
        jobs = zip(group, pixels, strict=False)
        return pixels, [pool.submit(_load, *job, how, view) for job in jobs]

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


def _load(path: Path, out: Pixels, how: Preprocessing, view: View) -> Loaded:
    watch = Stopwatch()
    with watch.stage("decode"):
        image = open_image(path, how.exif)
        sha256 = sha256_of(image.content)
    with memory_guard(image):
        with watch.stage("decode"):
            bgr = image.decode()
        with watch.stage("letterbox"):
            native, canvas = (Size(pixels.shape[1], pixels.shape[0]) for pixels in (bgr, out))
            letterbox = Letterbox.fit(native, canvas, how.resize)
            letterbox.paint(view.of(bgr), out)
    repairs = image.header.repairs
    if SIXTEEN_BITS in repairs and bgr.max() < _DARK:
        repairs = [*repairs, TOO_DARK]
    return Loaded(path, sha256, letterbox, repairs, watch.stage_ms)
