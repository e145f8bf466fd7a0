"""The rows of a predictions file or folder, as they are written."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from trteval.boxes import Floats, Ints
from trteval.data.dataset import ImageId

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Column(Generic[T]):
    """The distinct values, and which of them each row has."""

    values: list[T]
    index: Ints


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
