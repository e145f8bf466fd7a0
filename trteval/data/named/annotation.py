"""What a parser gives the reader: one image's boxes, with their classes by name."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.boxes import Floats
from trteval.data.images.letterbox import Size
from trteval.data.paths import image_stem
from trteval.errors import InputError
from trteval.system import input_limits

ENCLOSED = "other shapes taken as their enclosing boxes"
NO_AREA = "points, lines and other shapes with no area, passed over"


class NamedBox(NamedTuple):
    """`xyxy` is as written. A crowd region without a name is one for every class."""

    name: str
    xyxy: list[float]
    difficult: bool = False
    crowd: bool = False


@dataclass(frozen=True)
class Annotation:
    """`path` is the image's own label file or, if one file holds them all, where that would be.

    `where` is for messages. `classes` are all those that the file declares.
    """

    path: Path
    where: str
    boxes: list[NamedBox]
    image_name: str = ""
    size: Size | None = None
    split: str = ""
    classes: Sequence[str] = ()
    repairs: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        input_limits.LABELS.check(len(self.boxes), self.where)

    @property
    def stem(self) -> str:
        return image_stem(self.path)


@dataclass(frozen=True)
class LabelFormat:
    """`start` is a pattern for how its files begin. `name` is stored, and `title` shown."""

    name: str
    title: str
    suffix: str
    start: str
    read: Callable[[Path], list[Annotation]]
    file_per_image: bool = True
    lists_empty_images: bool = True
    is_normalised: bool = False
    note: str = ""


def number(text: str | None, what: str, where: str) -> float:
    try:
        if abs(value := float(text or "")) < input_limits.FARTHEST_PIXEL:
            return value
    except ValueError:
        pass
    raise InputError(
        f"{where}: {what} must be a number, with a point for decimals, not {(text or '')[:20]!r}."
    )


def corners(texts: Sequence[str | None], names: Sequence[str], where: str) -> list[float]:
    xyxy = [number(text, name, where) for text, name in zip(texts, names, strict=True)]
    if xyxy[2] < xyxy[0] or xyxy[3] < xyxy[1]:
        raise InputError(
            f"{where}: its corners, {xyxy}, are not {', '.join(names)}. Swap them or, if they end "
            "in a width and a height, write corners."
        )
    return xyxy


def enclosing(points: Floats | Sequence[Sequence[float]]) -> list[float]:
    return [*np.min(points, 0).tolist(), *np.max(points, 0).tolist()]


def stated_size(width: float | None, height: float | None) -> Size | None:
    size = Size(int(width or 0), int(height or 0))
    return size if min(size) > 0 else None
