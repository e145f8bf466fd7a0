"""Read and write COCO's JSON of instance annotations."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from trteval.data.dataset import Category, Dataset, ImageId, Labels, Sample
from trteval.data.images.letterbox import Size
from trteval.data.paths import images_at_hand, locate_images
from trteval.data.repairs import SLACK
from trteval.data.selection import UNKNOWN_SIZE, measure
from trteval.errors import InputError, examples
from trteval.settings.data import DEFAULTS, DataSettings
from trteval.system import input_limits
from trteval.system.json_files import read_json


class _Image(msgspec.Struct):
    id: ImageId
    file_name: str = ""
    width: int | None = None
    height: int | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: ImageId
    category_id: int
    bbox: tuple[float, float, float, float]
    id: int | str | None = None
    area: float | None = None
    iscrowd: int | bool | None = None
    difficult: int | bool | None = None
    ignore: Any = msgspec.UNSET


class _Category(msgspec.Struct):
    id: int
    name: str | int | None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(path: Path, settings: DataSettings = DEFAULTS) -> Dataset:
    file = read_json(path, _File, "COCO annotation file")
    _require_unique(path, "image", [str(image.id) for image in file.images])
    _require_unique(path, "category", [str(category.id) for category in file.categories])
    named = (Category(c.id, "" if c.name is None else str(c.name)) for c in file.categories)
    categories = sorted(named, key=lambda category: category.id)
    class_of = {category.id: index for index, category in enumerate(categories)}

    # Ids are compared as text, since some tools write 7 in one list and "7" in the other.
    on_image: dict[str, list[_Annotation]] = {str(image.id): [] for image in file.images}
    for position, annotation in enumerate(file.annotations):
        if fault := _fault(annotation, on_image, class_of):
            raise InputError(f"{path}: annotations[{position}] {fault}. Correct or remove it.")
        on_image[str(annotation.image_id)].append(annotation)

    for image in file.images:
        where = f"{path}, image {image.id!r}"
        input_limits.LABELS.check(len(on_image[str(image.id)]), where)
        input_limits.PIXELS.check(math.prod(_annotated_size(image) or ()), where)

    unsized = sum(_annotated_size(image) is None for image in file.images)
    names, roots = [image.file_name for image in file.images], _roots(path, settings.images)
    paths: Sequence[Path | None] = [None] * len(names)
    if settings.need_images or (unsized and settings.find_images):
        paths = locate_images(path, roots, names, settings.may_be_partial)
    elif settings.find_images:
        paths = images_at_hand(path, roots, names, settings)
    samples = [
        Sample(
            image.id,
            image.file_name,
            _annotated_size(image) or (measure(found, settings) if found else UNKNOWN_SIZE),
            _labels(own, class_of),
            found,
            sum(one.ignore in (1, "1", "true") and not one.iscrowd for one in own),
        )
        for image, found, own in zip(file.images, paths, on_image.values(), strict=True)
    ]
    usable_ids = {annotation.id for annotation in file.annotations if annotation.id}
    repairs = {
        "boxes that reach far outside their image, kept as they are": _overhanging(path, samples),
        "image sizes read from the files": unsized,
        "areas taken as width x height": sum(a.area is None for a in file.annotations),
        "zero, repeated or absent annotation ids renumbered (plain pycocotools may score "
        "this file differently)": len(file.annotations) - len(usable_ids),
    }
    return Dataset(path, "coco", categories, samples, Counter(repairs))


def write_coco(dataset: Dataset, path: Path) -> None:
    """Write a file that `read_coco` reads back to the same dataset, and that pycocotools opens."""
    annotations: list[_Annotation] = []
    for sample in dataset.samples:
        labels = sample.labels
        columns = (labels.xywh, labels.class_id, labels.area, labels.crowd, labels.difficult)
        for bbox, class_id, area, crowd, hard in zip(*(c.tolist() for c in columns), strict=True):
            ids = (sample.id, dataset.categories[class_id].id)
            annotations.append(
                _Annotation(*ids, bbox, len(annotations) + 1, area, int(crowd), int(hard))
            )
    images = [_Image(sample.id, sample.file, *sample.size) for sample in dataset.samples]
    content = {"images": images, "annotations": annotations, "categories": dataset.categories}
    path.write_bytes(msgspec.json.encode({"info": {}, **content}))


def _require_unique(path: Path, kind: str, ids: list[str]) -> None:
    if repeated := [id_ for id_, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{path}: {kind} ids are repeated: {examples(repeated)}. Renumber them.")


def _fault(
    annotation: _Annotation, on_image: dict[str, list[_Annotation]], class_of: dict[int, int]
) -> str | None:
    if str(annotation.image_id) not in on_image:
        return f"is on image {annotation.image_id!r}, which is not in the list of images"
    if annotation.category_id not in class_of:
        return f"has category {annotation.category_id}, which is not in the list of categories"
    area = annotation.area or 0
    sound = sum(map(abs, annotation.bbox)) < input_limits.FARTHEST_PIXEL and math.isfinite(area)
    if not sound or min(*annotation.bbox[2:], area) < 0:
        return (
            f"has a negative, absurd or non-finite size (bbox {list(annotation.bbox)}, area {area})"
        )
    return None


def _overhanging(path: Path, samples: list[Sample]) -> int:
    """Count the boxes far outside their image. Refuse the file if they are really two corners."""
    xywh = np.concatenate([np.empty((0, 4)), *(sample.labels.xywh for sample in samples)])
    sizes = np.repeat(
        np.reshape([sample.size for sample in samples], (-1, 2)),
        [len(s.labels) for s in samples],
        0,
    )
    near, last = xywh[:, :2], xywh[:, 2:]
    overhanging = int(((near + last > sizes * (1 + SLACK)) & (sizes > 0)).any(1).sum())
    if overhanging > len(xywh) / 5 + 1 and (last > near).all(1).mean() > 0.95:
        raise InputError(
            f"{path}: {overhanging:,} of its {len(xywh):,} boxes reach far outside their images, "
            f"and they look like two corners: {examples(xywh[:2].tolist())}. Write left, top, "
            "width and height."
        )
    return overhanging


def _annotated_size(image: _Image) -> Size | None:
    size = Size(image.width or 0, image.height or 0)
    return size if min(size) > 0 else None


def _labels(annotations: list[_Annotation], class_of: dict[int, int]) -> Labels:
    areas = [a.bbox[2] * a.bbox[3] if a.area is None else a.area for a in annotations]
    return Labels(
        xywh=np.array([a.bbox for a in annotations], np.float64).reshape(-1, 4),
        class_id=np.array([class_of[a.category_id] for a in annotations], np.int32),
        area=np.array(areas, np.float64),
        crowd=np.array([bool(a.iscrowd) for a in annotations], bool),
        difficult=np.array([bool(a.difficult) for a in annotations], bool),
    )


def _roots(path: Path, images: Path | None) -> list[Path]:
    split, above = path.stem.removeprefix("instances_"), path.absolute().parent.parent
    usual = [path.parent, above / "images" / split, above / split, path.parent / "images"]
    in_annotations = path.absolute().parent.name.lower() == "annotations"
    return [images] if images else usual + ([above / "images"] if in_annotations else [])
