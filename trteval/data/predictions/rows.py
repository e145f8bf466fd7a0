"""The rows of a predictions file or folder, as they are written."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import ImageId

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Column(Generic[T]):
    """The distinct values, and which of them each row has."""

    values: list[T]
    index: Ints


class Distinct(Generic[T]):
    """Builds a column, numbering the values in the order of their first use."""

    def __init__(self) -> None:
        self.place = defaultdict[T, int](itertools.count().__next__)
        self._index = array("i")

    def extend(self, values: Iterable[T]) -> None:
        self._index.fromlist(list(map(self.place.__getitem__, values)))

    def column(self) -> Column[T]:
        return Column(list(self.place), np.frombuffer(self._index, np.intc))


@dataclass(frozen=True, eq=False)
class Rows:
    """`box` is left, top, width and height in pixels; if `is_yolo`, a normalised centre and size.

    A file `is_plain` when it is a results file that any JSON parser reads just as we do. Images
    that were found by their files' names have the dataset's ids: they are `matched`. `class_names`
    and `image_files` are what the file itself says of its ids.
    """

    sha256: str
    image: Column[ImageId]
    category: Column[int]
    box: Floats
    score: Floats
    is_plain: bool = False
    is_yolo: bool = False
    matched: bool = False
    class_names: dict[int, str] = field(default_factory=dict)
    image_files: dict[str, str] = field(default_factory=dict)
