"""Run an open backend over a dataset, and gather what a run folder keeps."""

from contextlib import closing

from trteval.backends.base import Backend
from trteval.data.classes import ClassMap
from trteval.data.dataset import Dataset
from trteval.data.letterbox import Preprocessing
from trteval.data.predictions import CocoResults
from trteval.metrics.coco.scorer import Scorer
from trteval.pipeline import detect
from trteval.progress import Progress, Stopwatch
from trteval.run.folder import RunData
from trteval.run.record import ImageRecord
from trteval.workflows import sanity


def detect_all(
    backend: Backend,
    dataset: Dataset,
    classes: ClassMap,
    how: Preprocessing,
    workers: int,
    coco: Scorer | None,
    progress: Progress,
) -> tuple[RunData, dict[str, float]]:
    """The backend's last NMS setting is the deployed one. Also gives each stage's ms an image."""
    paths, stages = dataset.paths, Stopwatch()
    records, detections, deployed = [], [], []
    progress("Detecting", 0, len(paths))
    with closing(detect(backend, paths, workers, stages, how)) as stream:
        for sample, found in zip(dataset.samples, stream, strict=True):
            sanity.check_image(found, sample, dataset, backend.detector)
            image, counts = found.image, found.on_canvas[0].counts
            dataset.repairs.update(image.repairs)
            path = str(image.path.absolute())
            records.append(ImageRecord(sample.id, path, image.sha256, image.letterbox, counts))
            detections.append(classes.apply(found.native[0]))
            deployed.append(classes.apply(found.native[-1]))
            if coco:
                coco.feed(detections[-1])
            progress("Detecting", len(records), len(paths))
    per_image_ms = {name: spent_ms / len(paths) for name, spent_ms in stages.stage_ms.items()}
    results, kept = map(CocoResults.rounded, (detections, deployed))
    return RunData(dataset, records, detections, results, kept), per_image_ms
