"""Write a COCO results file."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.data.predictions.result_rows import ResultRow
from trteval.data.predictions.results import BOX_DECIMALS, SCORE_DECIMALS, CocoResults
from trteval.errors import InputError
from trteval.system.files import write_atomically
from trteval.system.threads import in_order

_ROWS_AT_ONCE = 1 << 12
_WIDEST = 20_000  # pixels
IN_MEMORY = "a list of results"


@contextmanager
def as_results_file(records: object) -> Iterator[Path]:
    """A temporary file of a list, which may hold numbers and arrays that have `tolist`."""
    try:
        content = msgspec.json.encode(records, enc_hook=_plain)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            "The predictions must be a path, or a list of dictionaries with image_id, "
            f"category_id, bbox and score: {error}."
        ) from None
    with tempfile.TemporaryDirectory(prefix="trteval-results-") as folder:
        write_atomically(path := Path(folder, "results.json"), content)
        del content
        try:
            yield path
        except InputError as error:
            message = str(error).replace(str(path), "The list of results")
            raise InputError(message.replace("got `null`", "got None, NaN or infinity")) from None


def _plain(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise TypeError(f"{type(value).__name__} is none of those")
    return value.tolist()


def write_results(results: CocoResults, dataset: Dataset, path: Path) -> None:
    image_ids = np.array([sample.id for sample in dataset.samples], object)
    category_ids = np.array([category.id for category in dataset.categories], object)
    order, look_up = results.in_file_order(), _from_tables(image_ids, category_ids)

    def text(start: int) -> bytes:
        rows = results[order[start : start + _ROWS_AT_ONCE]]
        if found := look_up(rows):
            return found
        columns = (image_ids[rows.image], category_ids[rows.class_id], rows.xywh, rows.score)
        records = map(ResultRow, *(column.tolist() for column in columns))
        return b"," + msgspec.json.encode(list(records))[1:-1]

    with path.open("wb") as file:
        file.write(b"[")
        for number, part in enumerate(in_order(text, range(0, len(results), _ROWS_AT_ONCE))):
            file.write(part if number else part[1:])
        file.write(b"]")


def _from_tables(
    image_ids: Iterable[object], category_ids: Iterable[object]
) -> Callable[[CocoResults], bytes | None]:
    """A function that gives rows' JSON, each after a comma, if they are rounded as a run's are.

    Such numbers are few, so looking their text up is several times as quick as formatting them.
    """
    images = _table(b',{"image_id":%s,"category_id":', image_ids)
    categories = _table(b'%s,"bbox":[', category_ids)
    pixels, step = _numbers(np.arange(_WIDEST)), 10**BOX_DECIMALS
    decimals = np.array([one[1:] for one in _numbers(np.arange(step) / step).tolist()])
    scores = _numbers(np.arange(10**SCORE_DECIMALS + 1) / 10**SCORE_DECIMALS)

    def text(rows: CocoResults) -> bytes | None:
        box = _steps(rows.xywh.T, BOX_DECIMALS, _WIDEST * step)
        score = _steps(rows.score, SCORE_DECIMALS, len(scores))
        if box is None or score is None:
            return None
        fields = [images[rows.image], categories[rows.class_id]]
        for column, after in zip(box, (b",", b",", b",", b'],"score":'), strict=True):
            whole = column // step
            fields += [pixels[whole], decimals[column - whole * step], np.full(len(rows), after)]
        fields += [scores[score], np.full(len(rows), b"}")]
        return bytes(np.rec.fromarrays(fields).tobytes().translate(None, b"\0"))

    return text


def _table(form: bytes, values: Iterable[object]) -> NDArray[np.bytes_]:
    return np.array([form % msgspec.json.encode(value) for value in values])


def _numbers(values: NDArray[Any]) -> NDArray[np.bytes_]:
    return np.array(msgspec.json.encode(values.tolist())[1:-1].split(b","))


def _steps(values: Floats, decimals: int, limit: int) -> Ints | None:
    """As whole numbers of the last decimal, if they all are such, from 0 and below the limit."""
    steps = np.rint(values * 10**decimals)
    fits = (steps / 10**decimals == values) & ~np.signbit(values) & (steps < limit)
    return steps.astype(np.intp, order="C") if fits.all() else None
