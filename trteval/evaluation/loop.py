"""The one loop: images in, detections in the native image out. It knows no model and no metric."""

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from trteval.backends.base import IN_FLIGHT, Backend
from trteval.boxes import Detections
from trteval.data.classes import ClassMap
from trteval.data.dataset import Dataset
from trteval.data.images.batches import Loaded, load_batches
from trteval.data.predictions.results import CocoResults
from trteval.evaluation import sanity
from trteval.metrics.coco.figures import Scorer
from trteval.nms.contract import Kept
from trteval.progress import Progress, Stopwatch
from trteval.run.folder import RunData
from trteval.run.record import ImageRecord
from trteval.settings.data import AS_YOLOV5, Preprocessing


class Detected(NamedTuple):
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


def detect_dataset(
    backend: Backend,
    dataset: Dataset,
    classes: ClassMap,
    how: Preprocessing,
    workers: int,
    coco: Scorer | None,
    progress: Progress,
) -> RunData:
    """Gather what a run folder keeps."""
    paths, stages = dataset.paths, Stopwatch()
    records, detections, deployed = [], [], []
    progress("Detecting", 0, len(paths))
    with closing(detect(backend, paths, workers, stages, how)) as stream:
        for sample, (image, on_canvas, native) in zip(dataset.samples, stream, strict=True):
            sanity.check_size(image.path, image.letterbox.native, sample, dataset)
            sanity.check_detections(on_canvas[0].detections, sample, backend.detector)
            dataset.repairs.update(image.repairs)
            path, counts = str(image.path.absolute()), on_canvas[0].counts
            records.append(ImageRecord(sample.id, path, image.sha256, image.letterbox, counts))
            detections.append(classes.apply(native[0]))
            deployed.append(classes.apply(native[-1]))
            if coco:
                coco.feed(detections[-1])
            progress("Detecting", len(records), len(paths))
    ms = {name: spent_ms / len(paths) for name, spent_ms in stages.stage_ms.items()}
    results, kept = map(CocoResults.rounded, (detections, deployed))
    others = sum(one.nms.kept for one in records if one.nms) - len(results)
    data = RunData(dataset, records, detections, results, kept)
    return replace(data, of_other_classes=others, per_image_ms=ms)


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
