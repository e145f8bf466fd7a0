"""Feed a backend frames that are already in memory, as a camera would, and time them."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.backends.base import IN_FLIGHT, Backend
from trteval.boxes import Pixels
from trteval.data.images.decode import open_image
from trteval.data.images.letterbox import Letterbox, Size
from trteval.progress import Progress, Stopwatch
from trteval.run.bench import Latency
from trteval.settings.evaluation import FRAMES, WARMUP, Timing

STAGES = ("letterbox", "upload", "preprocess", "inference", "nms", "download", "rescale")
_MOST_IMAGES, _MOST_BYTES = 64, 256 << 20
_PROGRESS_S = 0.2


class Frame(NamedTuple):
    """`at` is on the clock of `time.perf_counter`. `dropped` frames went by before this one."""

    at: float
    latency_ms: float
    stage_ms: dict[str, float]
    dropped: int


def load_images(paths: Sequence[Path], exif: bool) -> list[Pixels]:
    """Decode a bounded number from across the whole set, since NMS takes longer on some."""
    images: list[Pixels] = []
    for path in paths[:: -(-len(paths) // _MOST_IMAGES)]:
        images.append(open_image(path, exif).decode())
        if sum(image.nbytes for image in images) > _MOST_BYTES:
            break
    return images


def summarise(frames: Sequence[Frame]) -> Latency:
    return percentiles([frame.latency_ms for frame in frames])


def percentiles(times: Sequence[float]) -> Latency:
    ranks = np.quantile(times, [0.5, 0.9, 0.99, 1], method="inverted_cdf").tolist()
    return Latency(ranks[0], ranks[1], ranks[2], ranks[3], mean=float(np.mean(times)))


def mean_stages(frames: Sequence[Frame]) -> dict[str, float]:
    names = dict.fromkeys([*STAGES, *frames[0].stage_ms])
    means = {name: float(np.mean([f.stage_ms.get(name, 0) for f in frames])) for name in names}
    return {**means, "unexplained": summarise(frames).mean - sum(means.values())}


class Timer:
    def __init__(self, backend: Backend, images: Sequence[Pixels]) -> None:
        self._backend, self._all = backend, images
        self._resize = backend.detector.input_format.resize
        self.rewind()
        shape = (IN_FLIGHT, backend.detector.batch, *backend.detector.size[::-1], 3)
        self._buffers = itertools.cycle(np.zeros(shape, np.uint8))

    def rewind(self) -> None:
        self._images = itertools.cycle(self._all)

    def warm_up(self, plan: Timing, progress: Progress) -> None:
        frames, seconds = WARMUP if plan.warmup is None else (plan.warmup, 0)
        for _ in _steps(frames, seconds, "Warming up", progress):
            self._finish(*self._start())

    def latency(self, plan: Timing, progress: Progress) -> list[Frame]:
        """One batch at a time. When paced, the clock starts as the newest frame arrived."""
        frames: list[Frame] = []
        origin, last = time.perf_counter(), -1
        for _ in _steps(*plan.length, "Timing", progress):
            arrived = started = time.perf_counter()
            dropped = 0
            if plan.fps:
                number = max(int((started - origin) * plan.fps), last + 1) if frames else 0
                arrived, dropped, last = origin + number / plan.fps, number - last - 1, number
                time.sleep(max(arrived - started, 0))
                started = time.perf_counter()
            stage_ms = self._finish(*self._start())
            latency_ms = (time.perf_counter() - arrived) * 1000
            waiting = {"waiting": (started - arrived) * 1000} if plan.fps else {}
            frames.append(Frame(arrived, latency_ms, {**stage_ms, **waiting}, dropped))
        return frames

    def throughput(self, plan: Timing, progress: Progress) -> float:
        """Images a second, unpaced, with the next batch prepared while this one runs."""
        length = (-(-plan.frames // 4), 0.0) if plan.frames else (FRAMES[0] // 4, FRAMES[1])
        started = time.perf_counter()
        running, batches = self._start(), 1
        for _ in _steps(*length, "Measuring throughput", progress):
            following, batches = self._start(), batches + 1
            self._finish(*running)
            running = following
        self._finish(*running)
        return batches * self._backend.detector.batch / (time.perf_counter() - started)

    def _start(self) -> tuple[list[Letterbox], Stopwatch]:
        watch, pixels, letterboxes = Stopwatch(), next(self._buffers), []
        with watch.stage("letterbox"):
            for out, bgr in zip(pixels, self._images, strict=False):
                native = Size(bgr.shape[1], bgr.shape[0])
                letterboxes.append(Letterbox.fit(native, self._backend.detector.size, self._resize))
                letterboxes[-1].paint(bgr, out)
        self._backend.submit(pixels, len(pixels))
        return letterboxes, watch

    def _finish(self, letterboxes: list[Letterbox], watch: Stopwatch) -> dict[str, float]:
        result = self._backend.collect()
        with watch.stage("rescale"):
            for letterbox, kept in zip(letterboxes, result.kept[0], strict=True):
                letterbox.to_native(kept.detections.xyxy)
        watch.add(result.stage_ms)
        return watch.stage_ms


def _steps(frames: int, seconds: float, task: str, progress: Progress) -> Iterator[None]:
    """Go on until both the frames and the seconds are reached."""
    start, shown = time.perf_counter(), -math.inf
    for done in itertools.count():
        elapsed = time.perf_counter() - start
        share = min(done / frames if frames else 1, elapsed / seconds if seconds else 1)
        if share >= 1:
            return
        if elapsed - shown > _PROGRESS_S:
            shown = elapsed
            progress(task, int(100 * share), 100)
        yield
