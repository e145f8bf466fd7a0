"""Measure a graph's COCO AP on a tuning set, for the INT8 search."""

from contextlib import closing
from functools import partial
from pathlib import Path

from trteval.backends.runtime import open_artifact
from trteval.data.classes import ClassMap
from trteval.data.dataset import Dataset
from trteval.data.load import load_dataset
from trteval.evaluation.classes import pair_classes, scope_in_the_model
from trteval.evaluation.loop import detect_dataset
from trteval.metrics.caps import with_room_for_labels
from trteval.metrics.weighted import coco_ap
from trteval.model.describe import describe_onnx
from trteval.model.onnx_file import OnnxFile
from trteval.preparation.prepare import prepare
from trteval.progress import Progress
from trteval.quantization.search import Tuning
from trteval.settings.data import DataSettings, ImageSize
from trteval.settings.runtime import RunSettings


def tuning_on(
    data: Path, max_drop: float, model: OnnxFile, reading: DataSettings, imgsz: ImageSize | None
) -> Tuning:
    dataset = load_dataset(data, reading)
    classes = pair_classes(
        dataset, describe_onnx(model, None, imgsz, reading.preprocessing), reading
    )
    on_cpu = RunSettings(device="cpu", imgsz=imgsz, preprocessing=reading.preprocessing)
    measure = partial(_measure, dataset, classes, with_room_for_labels(on_cpu, dataset))
    scope = scope_in_the_model(dataset, model, reading)
    return Tuning(dataset.source, dataset.labels_sha256(), max_drop, measure, scope)


def _measure(
    dataset: Dataset, classes: ClassMap, settings: RunSettings, model: OnnxFile, progress: Progress
) -> tuple[float, list[str]]:
    with closing(open_artifact(prepare(model, settings, progress), settings)) as backend:
        data = detect_dataset(
            backend, dataset, classes, settings.preprocessing, None, None, progress
        )
    return coco_ap(dataset, data.results), [image.sha256 or "" for image in data.images]
