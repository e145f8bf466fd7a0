"""The one loop: images in, detections in the native image out. It knows no model and no metric."""

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from trteval.backends.base import IN_FLIGHT, Backend
from trteval.boxes import Detections
from trteval.data.batches import Loaded, load_batches
from trteval.data.letterbox import AS_YOLOV5, Preprocessing
from trteval.nms.contract import Kept
from trteval.progress import Stopwatch


@dataclass(frozen=True, eq=False)
class Detected:
    """One image, with what each of the backend's NMS settings kept: on the canvas and rescaled."""

    image: Loaded
    on_canvas: list[Kept]
    native: list[Detections]


def detect(
    backend: Backend,
    paths: Sequence[Path],
    workers: int,
    watch: Stopwatch,
    how: Preprocessing = AS_YOLOV5,
) -> Generator[Detected, None, None]:
    """Yield each image's result in order, and add every stage's time to `watch`."""
    detector = backend.detector
    in_flight: deque[list[Loaded]] = deque()
    with closing(load_batches(paths, detector.size, detector.batch, workers, how)) as batches:
        for batch in batches:
            backend.submit(batch.pixels, len(batch.images))
            in_flight.append(batch.images)
            if len(in_flight) == IN_FLIGHT:
                yield from _finish(backend, in_flight.popleft(), watch)
    while in_flight:
        yield from _finish(backend, in_flight.popleft(), watch)


def _finish(backend: Backend, images: list[Loaded], watch: Stopwatch) -> list[Detected]:
    result = backend.collect()
    for image in images:
        watch.add(image.stage_ms)
    watch.add(result.stage_ms)
    finished = []
    with watch.stage("rescale"):
        for image, *kept in zip(images, *result.kept, strict=True):
            native = [
                Detections(image.letterbox.to_native(found.xyxy), found.score, found.class_id)
                for found, _ in kept
            ]
            finished.append(Detected(image, kept, native))
    return finished
