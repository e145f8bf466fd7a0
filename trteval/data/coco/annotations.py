"""Read and write COCO's JSON of instance annotations."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Category, Dataset, ImageId, Labels, Sample
from trteval.data.images.letterbox import Size
from trteval.data.paths import images_at_hand, locate_images
from trteval.data.repairs import SLACK
from trteval.data.selection import UNKNOWN_SIZE, measure
from trteval.errors import InputError, examples
from trteval.settings.data import DEFAULTS, DataSettings
from trteval.system import input_limits
from trteval.system.files import read_text
from trteval.system.grouping import stable_order
from trteval.system.json_files import decode_json

_WHAT = "COCO annotation file"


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


class _Records(msgspec.Struct):
    images: list[dict[str, Any]]


def read_coco(path: Path, settings: DataSettings = DEFAULTS) -> Dataset:
    text = read_text(path, _WHAT)
    file = decode_json(text, path, _File, _WHAT)
    records = decode_json(text, path, _Records, _WHAT).images
    del text
    _require_unique(path, "image", [str(image.id) for image in file.images])
    _require_unique(path, "category", [str(category.id) for category in file.categories])
    named = (Category(c.id, "" if c.name is None else str(c.name)) for c in file.categories)
    categories = sorted(named, key=lambda category: category.id)
    class_of = {category.id: index for index, category in enumerate(categories)}

    labels, on_image = _labels(path, file, class_of)
    counts = np.bincount(on_image, minlength=len(file.images)).tolist()
    is_marked = np.array([one.ignore in (1, "1", "true") for one in file.annotations], bool)
    marked = np.bincount(on_image[is_marked & ~labels.crowd], minlength=len(counts)).tolist()
    labels = labels[stable_order(on_image)]

    for image, count in zip(file.images, counts, strict=True):
        where = f"{path}, image {image.id!r}"
        input_limits.LABELS.check(count, where)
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
            own,
            found,
            ignored,
            dict(_other_fields(record)),
        )
        for image, found, own, ignored, record in zip(
            file.images, paths, labels.split(counts), marked, records, strict=True
        )
    ]
    usable_ids = {annotation.id for annotation in file.annotations if annotation.id}
    repairs = {
        "boxes that reach far outside their image, kept as they are": _overhanging(
            path, labels.xywh, samples
        ),
        "image sizes read from the files": unsized,
        "areas taken as width x height": sum(a.area is None for a in file.annotations),
        "zero, repeated or absent annotation ids renumbered (plain pycocotools may score "
        "this file differently)": len(file.annotations) - len(usable_ids),
    }
    return Dataset(path, "coco", categories, samples, Counter(repairs))


def write_coco(dataset: Dataset, path: Path) -> None:
    """Write a file that `read_coco` reads back to the same dataset, and that pycocotools opens."""
    labels, image = dataset.joined_labels()
    image_ids, category_ids = (
        np.array([one.id for one in each], object) for each in (dataset.samples, dataset.categories)
    )
    ids = image_ids[image], category_ids[labels.class_id]
    numbers, flags = np.arange(len(labels)) + 1, (labels.crowd * 1, labels.difficult * 1)
    columns = (*ids, labels.xywh, numbers, labels.area, *flags)
    annotations = list(map(_Annotation, *(column.tolist() for column in columns)))
    images = [
        {**msgspec.structs.asdict(_Image(one.id, one.file, *one.size)), **one.fields}
        for one in dataset.samples
    ]
    content = {"images": images, "annotations": annotations, "categories": dataset.categories}
    path.write_bytes(msgspec.json.encode({"info": {}, **content}))


def _other_fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """List an image's own fields as text, for slices. Nested ones get dotted names."""
    for key, value in record.items():
        is_standard = not prefix and (key in _Image.__struct_fields__ or key.endswith("_url"))
        if isinstance(value, dict):
            yield from _other_fields(value, f"{prefix}{key}.")
        elif isinstance(value, str | int | float) and not is_standard:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)


def _require_unique(path: Path, kind: str, ids: list[str]) -> None:
    if repeated := [id_ for id_, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{path}: {kind} ids are repeated: {examples(repeated)}. Renumber them.")


def _labels(path: Path, file: _File, class_of: dict[int, int]) -> tuple[Labels, Ints]:
    """In the file's order, and the position of each one's image."""
    # Ids are compared as text, since some tools write 7 in one list and "7" in the other.
    places, rows = {str(image.id): n for n, image in enumerate(file.images)}, file.annotations
    image = np.array([places.get(str(one.image_id), -1) for one in rows], np.intp)
    class_id = np.array([class_of.get(one.category_id, -1) for one in rows], np.int32)
    numbers = itertools.chain.from_iterable(one.bbox for one in rows)
    xywh = np.fromiter(numbers, np.float64).reshape(-1, 4)
    area = np.array([one.area or 0 for one in rows], np.float64)
    is_sound = abs(xywh / input_limits.FARTHEST_PIXEL).sum(1) < 1
    is_sound &= (xywh[:, 2] >= 0) & (xywh[:, 3] >= 0) & (area >= 0) & np.isfinite(area)
    for position in np.flatnonzero((image < 0) | (class_id < 0) | ~is_sound)[:1]:
        one = rows[position]
        fault = (
            f"is on image {one.image_id!r}, which is not in the list of images"
            if image[position] < 0
            else f"has category {one.category_id}, which is not in the list of categories"
            if class_id[position] < 0
            else "has a negative, absurd or non-finite size "
            f"(bbox {list(one.bbox)}, area {one.area or 0})"
        )
        raise InputError(f"{path}: annotations[{position}] {fault}. Correct or remove it.")
    area = np.where([one.area is None for one in rows], xywh[:, 2] * xywh[:, 3], area)
    crowd = np.array([bool(one.iscrowd) for one in rows], bool)
    difficult = np.array([bool(one.difficult) for one in rows], bool)
    return Labels(xywh, class_id, area, crowd, difficult), image


def _overhanging(path: Path, xywh: Floats, samples: list[Sample]) -> int:
    """Count the boxes far outside their image. Refuse the file if they are really two corners."""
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


def _roots(path: Path, images: Path | None) -> list[Path]:
    split, above = path.stem.removeprefix("instances_"), path.absolute().parent.parent
    usual = [path.parent, above / "images" / split, above / split, path.parent / "images"]
    in_annotations = path.absolute().parent.name.lower() == "annotations"
    return [images] if images else usual + ([above / "images"] if in_annotations else [])
