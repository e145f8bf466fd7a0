"""The rows of a COCO results file, or of a folder of YOLO text files, as they are written."""

import itertools
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import numpy as np

from trteval import ceilings
from trteval.boxes import Floats, Ints
from trteval.data.dataset import ImageId, Sample
from trteval.data.paths import find_files, posix
from trteval.data.predictions import ResultRow
from trteval.data.yolo import is_label_file
from trteval.data.yolo_labels import read_rows
from trteval.errors import InputError, examples
from trteval.files import json_list_parts, read_json, sha256_of, sha256_of_file

T = TypeVar("T")
_FORM = (
    'Write one list of {"image_id": 7, "category_id": 1, "bbox": [left, top, width, height], '
    '"score": 0.9}, with a record for each detection.'
)
_BOX = struct.Struct("4d")
_MOST_OVERHANG = 0.5  # a detection need not be clipped, but this far out it is in another unit


@dataclass(frozen=True, eq=False)
class Column(Generic[T]):
    """The distinct values, and which of them each row has."""

    values: list[T]
    index: Ints


class _Seen(Generic[T]):
    """A `Column` in the making."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._place, self._index = defaultdict[T, int](itertools.count().__next__), array("i")
        self.extend(values)

    def extend(self, values: Iterable[T]) -> None:
        self._index.fromlist(list(map(self._place.__getitem__, values)))

    def column(self) -> Column[T]:
        return Column(list(self._place), np.asarray(self._index))


@dataclass(frozen=True, eq=False)
class Rows:
    """`box` is left, top, width and height in pixels; in text, a normalised centre and size.

    A file `is_plain` when it is a results file that any JSON parser reads just as we do.
    """

    is_text: bool
    sha256: str
    image: Column[ImageId]
    category: Column[int]
    box: Floats
    score: Floats
    is_plain: bool = False


def read_coco_rows(path: Path) -> Rows:
    what, decode = "COCO results file", msgspec.json.Decoder(list[ResultRow]).decode
    with suppress(msgspec.MsgspecError, RecursionError):
        return _as_columns(path, map(decode, json_list_parts(path, what)), is_plain=True)
    return _as_columns(path, [read_json(path, list[ResultRow], what, _FORM)], is_plain=False)


def _as_columns(path: Path, parts: Iterable[list[ResultRow]], is_plain: bool) -> Rows:
    images, categories, numbers, scores = _Seen[ImageId](), _Seen[int](), array("d"), array("d")
    for rows in parts:
        images.extend([row.image_id for row in rows])
        categories.extend([row.category_id for row in rows])
        numbers.frombytes(b"".join(itertools.starmap(_BOX.pack, [row.bbox for row in rows])))
        scores.fromlist([row.score for row in rows])
    xywh, score = np.asarray(numbers).reshape(-1, 4), np.asarray(scores)
    far = ceilings.FARTHEST_PIXEL
    sound = (-far < score) & (score < far) & (xywh[:, 2] >= 0) & (xywh[:, 3] >= 0)
    sound[np.flatnonzero(~((-far < xywh) & (xywh < far))) // 4] = False
    if not sound.all():
        position = int(sound.argmin())
        raise InputError(
            f"{path}: record {position} has bbox {xywh[position].tolist()} and score "
            f"{score[position]}. A bbox is left, top, width and height, and every number is finite."
        )
    columns = (images.column(), categories.column(), xywh, score)
    return Rows(False, sha256_of_file(path), *columns, is_plain)


def read_text_rows(folder: Path, samples: Sequence[Sample]) -> Rows:
    """A file is its image's by stem and, where stems repeat, by its folders."""
    files = list(filter(is_label_file, find_files(folder, {".txt"})))
    if not files:
        raise InputError(
            f"{folder}: it holds no .txt file. Give a COCO results file, or a folder with a YOLO "
            "text file for each image that has detections."
        )
    by_stem, owners, unknown = defaultdict(list), dict[Sample, Path](), []
    for sample in samples:
        by_stem[posix(sample.file).stem].append(sample)
    for file in files:
        found = by_stem[file.stem]
        if found[1:]:
            found = [
                s for s in found if file.match(str(posix(s.file).with_suffix(".txt")))
            ] or found
        if found[1:] or (found and owners.setdefault(found[0], file) != file):
            rivals = [sample.file for sample in found] if found[1:] else [str(owners[found[0]])]
            raise InputError(
                f"{file}: its name fits {examples(rivals)} as well, so its image is in doubt. Keep "
                "one file for each image, in subfolders like the images'."
            )
        unknown += [file.name] * (not found)
    if unknown:
        raise InputError(
            f"{folder}: {examples(unknown)} belong to no image of the dataset, whose images are "
            f"{examples((sample.file for sample in samples), 3)}. Check --data and --split."
        )
    tables = [
        np.reshape(read_rows(f, ceilings.DETECTIONS, _prediction), (-1, 6)) for f in owners.values()
    ]
    table = np.concatenate(tables)
    index = np.repeat(np.arange(len(tables)), [len(one) for one in tables])
    return Rows(
        is_text=True,
        sha256=sha256_of("".join(file.name + sha256_of_file(file) for file in files).encode()),
        image=Column([sample.id for sample in owners], index),
        category=_Seen(table[:, 0].astype(int).tolist()).column(),
        box=table[:, 1:5],
        score=table[:, 5],
    )


def _prediction(row: list[float]) -> list[float]:
    if len(row) == 5:
        raise ValueError(
            "it has no confidence, and AP cannot be computed without. Write one as a sixth "
            "number, as YOLOv5's --save-conf does"
        )
    if len(row) != 6:
        raise ValueError(f"expected a class, a box and a confidence, but found {len(row)} numbers")
    class_id, *box, score = row
    if not (class_id.is_integer() and 0 <= class_id <= ceilings.CLASSES.most):
        raise ValueError(f"{class_id:g} is no class; the class comes first, as a whole number")
    if not (
        all(abs(value - 0.5) <= 0.5 + _MOST_OVERHANG for value in box[:2])
        and all(0 <= side <= 4 for side in box[2:])
    ):
        raise ValueError(
            f"a box is its centre and size from 0 to 1, and not {' '.join(f'{v:g}' for v in box)}; "
            "divide pixels by the image's width and height, and put the confidence last"
        )
    if not abs(score) < ceilings.FARTHEST_PIXEL:
        raise ValueError(f"its confidence is {score:g}")
    return row
