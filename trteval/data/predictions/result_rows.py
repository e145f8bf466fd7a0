"""The rows of a COCO results file as packed columns. Workers import this, so it needs no NumPy.

A long list is cut between objects, and each piece is parsed by itself. A cut that falls inside a
string or an object leaves a piece that cannot be parsed, so it cannot go unnoticed.
"""

import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")
_PIECE_BYTES = 1 << 18  # so that its objects stay in the cache
_BETWEEN_OBJECTS = re.compile(rb"\}[ \t\r\n]*,[ \t\r\n]*\{")


class ResultRow(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float


class Distinct(Generic[T]):
    """The distinct values of a column, in order of first use, and which of them each row has."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self.place, self.index = defaultdict[T, int](itertools.count().__next__), array("i")
        self.extend(values)

    def extend(self, values: Iterable[T]) -> None:
        self.index.fromlist(list(map(self.place.__getitem__, values)))


class Packed(NamedTuple):
    """`boxes` and `scores` are MessagePack, which is the quickest way from floats to bytes."""

    images: tuple[list[int | str], bytes]
    categories: tuple[list[int], bytes]
    boxes: bytes
    scores: bytes


def find_pieces(path: Path) -> list[tuple[int, int]]:
    """Where each begins and ends. One that follows a cut begins with a brace."""
    edges, size = [0], path.stat().st_size
    with path.open("rb") as file:
        for offset in range(_PIECE_BYTES, size, _PIECE_BYTES):
            file.seek(offset)
            if cut := _BETWEEN_OBJECTS.search(file.read(_PIECE_BYTES // 4)):
                edges += [offset + cut.start() + 1, offset + cut.end() - 1]
    return list(zip(edges[::2], [*edges[1::2], -1], strict=True))


def parse_pieces(path: Path, pieces: Sequence[tuple[int, int]]) -> Packed | None:
    """None unless they are strict JSON of just the right types."""
    decode = msgspec.json.Decoder(list[ResultRow]).decode
    with path.open("rb") as file:

        def read(start: int, end: int) -> bytes:
            file.seek(start)
            body = file.read() if end < 0 else file.read(end - start) + b"]"
            return b"[" + body if start else body

        try:
            return pack(decode(read(*piece)) for piece in pieces)
        except (msgspec.MsgspecError, RecursionError):
            return None


def pack(pieces: Iterable[list[ResultRow]]) -> Packed:
    images, categories, boxes, scores = Distinct[int | str](), Distinct[int](), [], []
    for rows in filter(None, pieces):
        images.extend([row.image_id for row in rows])
        categories.extend([row.category_id for row in rows])
        # The list's own header is left off. A float takes 9 bytes, and a box's header 1.
        boxes.append(msgspec.msgpack.encode([row.bbox for row in rows])[-37 * len(rows) :])
        scores.append(msgspec.msgpack.encode([row.score for row in rows])[-9 * len(rows) :])
    return Packed(
        (list(images.place), images.index.tobytes()),
        (list(categories.place), categories.index.tobytes()),
        b"".join(boxes),
        b"".join(scores),
    )
