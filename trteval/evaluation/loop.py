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
from trteval.data.images.cache import ImageCache
from trteval.data.images.letterbox import to_native
from trteval.data.images.views import UNTOUCHED, View
from trteval.data.predictions.results import CocoResults
from trteval.evaluation import sanity
from trteval.metrics.coco.figures import Scorer
from trteval.nms.contract import Kept
from trteval.progress import Progress, Stopwatch
from trteval.run.folder import RunData
from trteval.run.record import ImageRecord
from trteval.settings.data import AS_USUAL, Preprocessing
from trteval.settings.nms import OperatingPoint, Thresholds
from trteval.system.children import usable_cores

_DEFAULT_POINT = Thresholds().operating_point
_IMAGES_AT_ONCE = 32  # whose boxes are rescaled together


class Detected(NamedTuple):
    """One image, with what each of the backend's NMS settings kept."""

    image: Loaded
    on_canvas: list[Kept]


def detect(
    backend: Backend,
    paths: Sequence[Path],
    workers: int,
    watch: Stopwatch,
    how: Preprocessing = AS_USUAL,
    view: View = UNTOUCHED,
    cache: ImageCache | None = None,
) -> Generator[Detected, None, None]:
    """Yield each image's result in order, and add every stage's time to `watch`."""
    in_flight: deque[list[Loaded]] = deque()
    with closing(backend.batches(paths, workers, how.exif, view, cache)) as batches:
        for batch in batches:
            backend.submit(batch.pixels, len(batch.images))
            in_flight.append(batch.images)
            if len(in_flight) == IN_FLIGHT:
                yield from _finish(backend, in_flight.popleft(), watch)
    while in_flight:
        yield from _finish(backend, in_flight.popleft(), watch)


def in_images(some: Sequence[Detected], setting: int, view: View = UNTOUCHED) -> list[Detections]:
    """What one of the NMS settings kept, in each native image's pixels."""
    parts = [one.on_canvas[setting].detections for one in some]
    joined, counts = Detections.concatenate(parts), list(map(len, parts))
    fits = [one.image.letterbox for one in some]
    native = replace(joined, xyxy=to_native(joined.xyxy, fits, counts)).split(counts)
    if view is UNTOUCHED:
        return native
    pairs = zip(native, fits, strict=True)
    return [replace(found, xyxy=view.to_image(found.xyxy, fit.native)) for found, fit in pairs]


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
    cache: ImageCache | None = None,
) -> RunData:
    """Gather what a run folder keeps."""
    paths, stages = dataset.paths, Stopwatch()
    class_conf = point.by_class(dataset.names)
    records, detections, kept, some = [], [], [], []
    progress("Detecting", 0, len(paths))
    stream = detect(backend, paths, workers or usable_cores(), stages, how, view, cache)
    with closing(stream):
        for sample, one in zip(dataset.samples, stream, strict=True):
            image, on_canvas = one
            sanity.check_size(image.path, image.letterbox.native, sample, dataset)
            sanity.check_detections(on_canvas[0].detections, sample, backend.detector)
            dataset.repairs.update(image.repairs if view is UNTOUCHED else ())
            path, counts = str(image.path.absolute()), on_canvas[0].counts
            records.append(ImageRecord(sample.id, path, image.sha256, image.letterbox, counts))
            some.append(one)
            if len(records) % _IMAGES_AT_ONCE == 0 or len(records) == len(paths):
                with stages.stage("rescale"):
                    scored, deployed = (in_images(some, setting, view) for setting in (0, -1))
                detections += classes.apply(scored)
                kept += classes.apply(deployed)
                if coco:
                    coco.feed(detections[-len(some) :])
                some = []
            progress("Detecting", len(records), len(paths))
    ms = {name: spent_ms / len(paths) for name, spent_ms in stages.stage_ms.items()}
    results, deployable = CocoResults.rounded(detections), CocoResults.with_exact_scores(kept)
    others = sum(one.nms.kept for one in records if one.nms) - len(results)
    data = RunData(dataset, records, detections, results, deployable.above(class_conf))
    return replace(data, of_other_classes=others, per_image_ms=ms, deployable=deployable)


def _finish(backend: Backend, images: list[Loaded], watch: Stopwatch) -> list[Detected]:
    result = backend.collect()
    for image in images:
        watch.add(image.stage_ms)
    watch.add(result.stage_ms)
    return [Detected(image, kept) for image, *kept in zip(images, *result.kept, strict=True)]
