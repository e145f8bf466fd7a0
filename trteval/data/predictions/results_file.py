"""Read a COCO results file. A long one is parsed by worker processes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from trteval.boxes import Floats
from trteval.data.predictions import result_rows
from trteval.data.predictions.result_rows import Distinct, Packed, ResultRow, pack, parse_pieces
from trteval.data.predictions.rows import Column, Rows
from trteval.errors import InputError
from trteval.system import input_limits
from trteval.system.children import Children
from trteval.system.files import reading, sha256_of_file
from trteval.system.json_files import read_json

T = TypeVar("T")
_WHAT = "COCO results file"
_FORM = (
    'Write one list of {"image_id": 7, "category_id": 1, "bbox": [left, top, width, height], '
    '"score": 0.9}, with a record for each detection.'
)
_PIECES_AT_ONCE = 16
_FEW_PIECES = 64
_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])
_BOX = np.dtype([("tag", "u1"), ("floats", _FLOAT, 4)])


class _Image(msgspec.Struct):
    id: int | str
    file_name: str | None = None


class _Category(msgspec.Struct):
    id: int
    name: str | int | None = None


class _Wrapped(msgspec.Struct):
    """Results in the form of an annotation file."""

    annotations: list[ResultRow]
    images: list[_Image] | None = None
    categories: list[_Category] | None = None


@contextmanager
def reading_results(path: Path) -> Iterator[Callable[[], Rows]]:
    """Start on the file, and yield the function that waits for its rows. Call that once."""
    with reading(path, _WHAT):
        input_limits.FILE_BYTES.check(path.stat().st_size, path)
        pieces = result_rows.find_pieces(path)
    starts = range(0, len(pieces), _PIECES_AT_ONCE)
    workers = Children.workers(len(starts) if len(pieces) > _FEW_PIECES else 0)
    with closing(workers), ThreadPoolExecutor(1, "trteval-hash") as beside:
        sha256 = beside.submit(sha256_of_file, path)
        jobs = [workers.submit(parse_pieces, path, pieces[n : n + _PIECES_AT_ONCE]) for n in starts]

        def rows() -> Rows:
            parts = []
            while jobs:
                with reading(path, _WHAT):
                    if (packed := workers.result(jobs.pop(0))) is None:
                        workers.close()
                        return _read_whole(path, sha256.result())
                parts.append(_unpacked(packed))
            workers.close()
            return _joined(path, sha256.result(), parts, is_plain=True)

        yield rows


def _read_whole(path: Path, sha256: str) -> Rows:
    either: Any = list[ResultRow] | _Wrapped
    content = read_json(path, either, _WHAT, _FORM)
    file = content if isinstance(content, _Wrapped) else _Wrapped(content)
    return replace(
        _joined(path, sha256, [_unpacked(pack([file.annotations]))], is_plain=False),
        class_names={one.id: str(one.name) for one in file.categories or () if one.name},
        image_files={str(one.id): one.file_name for one in file.images or () if one.file_name},
    )


def _unpacked(packed: Packed) -> Rows:
    images, categories = packed.images, packed.categories
    return Rows(
        sha256="",
        image=Column(images[0], np.frombuffer(images[1], np.intc)),
        category=Column(categories[0], np.frombuffer(categories[1], np.intc)),
        box=np.frombuffer(packed.boxes, _BOX)["floats"]["value"].astype(np.float64),
        score=np.frombuffer(packed.scores, _FLOAT)["value"].astype(np.float64),
    )


def _joined(path: Path, sha256: str, parts: Sequence[Rows], is_plain: bool) -> Rows:
    xywh = np.concatenate([part.box for part in parts])
    score = np.concatenate([part.score for part in parts])
    _require_sound(path, xywh, score)
    images, categories = _merged([p.image for p in parts]), _merged([p.category for p in parts])
    return Rows(sha256, images, categories, xywh, score, is_plain)


def _merged(columns: Sequence[Column[T]]) -> Column[T]:
    seen, indices = Distinct[T](), []
    for column in columns:
        places = np.array([seen.place[value] for value in column.values], np.int32)
        indices.append(places[column.index])
    return Column(list(seen.place), np.concatenate(indices))


def _require_sound(path: Path, xywh: Floats, score: Floats) -> None:
    far = input_limits.FARTHEST_PIXEL
    if all(one.min(initial=0) >= 0 and one.max(initial=0) < far for one in (xywh, score)):
        return
    sound = (-far < score) & (score < far) & (xywh[:, 2] >= 0) & (xywh[:, 3] >= 0)
    sound[np.flatnonzero(~((-far < xywh) & (xywh < far))) // 4] = False
    if not sound.all():
        position = int(sound.argmin())
        raise InputError(
            f"{path}: record {position} has bbox {xywh[position].tolist()} and score "
            f"{score[position]}. A bbox is left, top, width and height, and every number is finite."
        )
