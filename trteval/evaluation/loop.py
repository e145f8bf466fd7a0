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
from trteval.data.images.batches import Loaded
from trteval.data.images.views import UNTOUCHED, View
from trteval.data.predictions.results import CocoResults
from trteval.evaluation import sanity
from trteval.metrics.coco.figures import Scorer
from trteval.nms.contract import Kept
from trteval.progress import Progress, Stopwatch
from trteval.run.folder import RunData
from trteval.run.record import ImageRecord
from trteval.settings.data import AS_YOLOV5, Preprocessing
from trteval.settings.nms import OperatingPoint, Thresholds
from trteval.system.children import usable_cores

_DEFAULT_POINT = Thresholds().operating_point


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
    view: View = UNTOUCHED,
) -> Generator[Detected, None, None]:
    """Yield each image's result in order, and add every stage's time to `watch`."""
    in_flight: deque[list[Loaded]] = deque()
    with closing(backend.batches(paths, workers, how, view)) as batches:
        for batch in batches:
            backend.submit(batch.pixels, len(batch.images))
            in_flight.append(batch.images)
            if len(in_flight) == IN_FLIGHT:
                yield from _finish(backend, in_flight.popleft(), view, watch)
    while in_flight:
        yield from _finish(backend, in_flight.popleft(), view, watch)


def detect_dataset(
    backend: Backend,
    dataset: Dataset,
    classes: ClassMap,
    how: Preprocessing,
    workers: int | None,
    coco: Scorer | None,
    progress: Progress,
    point: OperatingPoint = _DEFAULT_POINT,
    view: View = UNTOUCHED,
) -> RunData:
    """Gather what a run folder keeps."""
    paths, stages = dataset.paths, Stopwatch()
    class_conf = point.by_class(dataset.names)
    records, detections, kept = [], [], []
    progress("Detecting", 0, len(paths))
    with closing(detect(backend, paths, workers or usable_cores(), stages, how, view)) as stream:
        for sample, (image, on_canvas, native) in zip(dataset.samples, stream, strict=True):
            sanity.check_size(image.path, image.letterbox.native, sample, dataset)
            sanity.check_detections(on_canvas[0].detections, sample, backend.detector)
            dataset.repairs.update(image.repairs if view is UNTOUCHED else ())
            path, counts = str(image.path.absolute()), on_canvas[0].counts
            records.append(ImageRecord(sample.id, path, image.sha256, image.letterbox, counts))
            detections.append(classes.apply(native[0]))
            kept.append(classes.apply(native[-1]))
            if coco:
                coco.feed(detections[-1])
            progress("Detecting", len(records), len(paths))
    ms = {name: spent_ms / len(paths) for name, spent_ms in stages.stage_ms.items()}
    results, deployable = CocoResults.rounded(detections), CocoResults.with_exact_scores(kept)
    others = sum(one.nms.kept for one in records if one.nms) - len(results)
    data = RunData(dataset, records, detections, results, deployable.above(class_conf))
    return replace(data, of_other_classes=others, per_image_ms=ms, deployable=deployable)


def _finish(backend: Backend, images: list[Loaded], view: View, watch: Stopwatch) -> list[Detected]:
    result = backend.collect()
    for image in images:
        watch.add(image.stage_ms)
    watch.add(result.stage_ms)
    finished = []
    with watch.stage("rescale"):
        for image, *kept in zip(images, *result.kept, strict=True):
            fit = image.letterbox
            native = [
                replace(found, xyxy=view.to_image(fit.to_native(found.xyxy), fit.native))
                for found, _ in kept
            ]
            finished.append(Detected(image, kept, native))
    return finished
