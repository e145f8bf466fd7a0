"""Read a Pascal VOC dataset, by the policies that docs/inputs.md states."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from trteval.boxes import xyxy_to_xywh
from trteval.data.dataset import Category, Dataset, Labels, Sample
from trteval.data.images.letterbox import Size
from trteval.data.names import find_names
from trteval.data.paths import absolute, image_ids, posix, relative_names
from trteval.data.repairs import SLACK, repair_boxes
from trteval.data.selection import UNKNOWN_SIZE, measure
from trteval.data.voc.layout import Layout, Pair, find_layout
from trteval.data.voc.xml_file import Annotation, VocObject
from trteval.errors import InputError, examples
from trteval.settings.data import DataSettings
from trteval.system.files import read_start

_DIFFICULT = "difficult objects, which yolov5 and yolov3 leave out and the other protocols ignore"


def read_voc(folder: Path, settings: DataSettings) -> Dataset:
    layout = find_layout(folder, settings)
    annotations = [pair.annotation for pair in layout.pairs if pair.annotation]
    if not annotations:
        raise InputError(f"{folder}: no image of the split has an XML file. Try another --split.")
    objects = [one for annotation in annotations for one in annotation.objects]
    given = settings.names or find_names([folder])
    names = given or sorted({one.name for one in objects})
    origin = _origin(objects) if settings.voc_origin is None else settings.voc_origin

    beside = (image.with_suffix(".txt") for xml, image in layout.pairs if image and not xml)
    if texts := [file.name for file in beside if read_start(file).strip()]:
        raise InputError(
            f"{folder}: some images have VOC XML, and others YOLO labels: {examples(texts, 3)}. "
            "Save them all in one format."
        )
    paths = _image_paths(folder, layout, settings)
    files, repairs, samples = relative_names(paths), Counter[str](), []
    class_of = {name: index for index, name in enumerate(names)}
    for id_, file, path, (annotation, image) in zip(
        image_ids(files), files, paths, layout.pairs, strict=True
    ):
        size = (annotation and annotation.size) or measure(path, settings)
        labels = Labels.none()
        if annotation and size != UNKNOWN_SIZE:
            labels = _labels(annotation, size, class_of, origin, repairs)
            repairs["image sizes read from the files"] += not annotation.size
            stale = posix(annotation.image_name).name not in ("", path.name, path.stem)
            repairs["stale image names in XML files, paired by stem"] += stale
        repairs["images with no XML file, taken as background"] += not annotation
        needed = image or settings.need_images or size == UNKNOWN_SIZE
        samples.append(Sample(id_, str(file), size, labels, path if needed else None))
    order = "in the order of the names file" if given else "in the order of their sorted names"
    moved = ", so every corner is moved by 1" if origin else ""
    assumed = f" (--voc-origin {1 - origin} says otherwise)" if settings.voc_origin is None else ""
    notes = [
        f"classes are numbered from 1, {order}",
        f"pixels are taken to count from {origin}{moved}{assumed}",
    ]
    categories = [Category(index, name) for index, name in enumerate(names, 1)]
    return Dataset(folder, "voc", categories, samples, repairs, layout.splits, notes)


def _origin(objects: list[VocObject]) -> int:
    """VOC counts pixels from 1, and many tools from 0. Boxes that touch the edge show which."""
    starts = np.array([one.xyxy[:2] for one in objects])
    return int((starts < 1).sum() <= (starts == 1).sum())


def _image_paths(folder: Path, layout: Layout, settings: DataSettings) -> list[Path]:
    """Where each image is or, if it is missing, would be."""

    def expected(pair: Pair) -> Path:
        assert pair.annotation
        xml, suffix = pair.annotation.path, posix(pair.annotation.image_name).suffix
        home = layout.image_root if xml.parent.name.lower() == "annotations" else xml.parent
        return home / (xml.stem + (suffix or ".jpg"))

    absent = [str(xml.path) for xml, image in layout.pairs if xml and not image]
    if absent and settings.need_images and not settings.may_be_partial:
        raise InputError(
            f"{folder}: {len(absent):,} XML files have no image in {layout.image_root}: "
            f"{examples(absent, 3)}. Restore them, name their folder with --images, or take only "
            "images that are there with --subset N."
        )
    return [absolute(pair.image or expected(pair)) for pair in layout.pairs]


def _labels(
    annotation: Annotation, size: Size, class_of: dict[str, int], origin: int, repairs: Counter[str]
) -> Labels:
    objects = annotation.objects
    if unknown := sorted({one.name for one in objects} - class_of.keys()):
        raise InputError(
            f"{annotation.path}: its classes {examples(unknown)} are not in the names file, which "
            f"has {examples(class_of)}. Correct the one or the other."
        )
    written = np.array([one.xyxy for one in objects]).reshape(-1, 4)
    far = (np.abs((written - origin) / (size * 2) - 0.5) > 0.5 + SLACK).any(1)
    if far.any():
        raise InputError(
            f"{annotation.path}, object {far.argmax() + 1}: its box lies far outside the image, "
            f"which is {size}: {written[far.argmax()].tolist()}. Correct the box or the size."
        )
    class_id = np.array([class_of[one.name] for one in objects], np.int32)
    xyxy, rows = repair_boxes(written - origin, class_id, size, repairs)
    difficult = np.array([one.difficult for one in objects], bool)[rows]
    repairs[_DIFFICULT] += int(difficult.sum())
    # As a crowd region, which is the only thing that pycocotools can be told to ignore.
    plain = Labels.plain(xyxy_to_xywh(xyxy[rows]), class_id[rows])
    return replace(plain, crowd=difficult, difficult=difficult)
