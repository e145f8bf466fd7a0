"""A labelled set of images, whatever format it came from."""

from __future__ import annotations

import copy
import hashlib
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from trteval.boxes import Bools, Floats, Ints, xywh_to_xyxy
from trteval.data.images.letterbox import Size
from trteval.system import input_limits
from trteval.system.grouping import slices_of

ImageId: TypeAlias = int | str


@dataclass(frozen=True)
class Category:
    id: int
    name: str


@dataclass(frozen=True, eq=False)
class Labels:
    """One image's true boxes. `class_id` indexes the dataset's categories.

    They stay left, top, width and height in float64, so that pycocotools sees a COCO file's own
    numbers.
    """

    xywh: Floats
    class_id: Ints
    area: Floats
    crowd: Bools
    difficult: Bools

    @classmethod
    def plain(cls, xywh: Floats, class_id: Ints) -> Labels:
        """Labels from a format with no areas and no flags."""
        unflagged = np.zeros(len(xywh), bool)
        return cls(xywh, class_id, xywh[:, 2] * xywh[:, 3], unflagged, unflagged)

    @classmethod
    def none(cls) -> Labels:
        return cls.plain(np.empty((0, 4)), np.empty(0, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Labels]) -> Labels:
        return cls(
            *(np.concatenate([getattr(part, one.name) for part in parts]) for one in fields(cls))
        )

    @property
    def _columns(self) -> tuple[Any, ...]:
        return (self.xywh, self.class_id, self.area, self.crowd, self.difficult)

    @property
    def xyxy(self) -> Floats:
        return xywh_to_xyxy(self.xywh)

    def __len__(self) -> int:
        return len(self.class_id)

    def __getitem__(self, index: slice | Ints | Bools) -> Labels:
        return Labels(*(column[index] for column in self._columns))

    def as_table(self) -> Floats:
        return np.column_stack(self._columns).astype("<f8")

    def split(self, counts: Iterable[int]) -> list[Labels]:
        """Those of each image, which has so many."""
        return [self[rows] for rows in slices_of(counts)]


@dataclass(frozen=True, eq=False)
class Sample:
    """`file` is the dataset's name for the image; `path` is where it is, if that is known."""

    id: ImageId
    file: str
    size: Size
    labels: Labels
    path: Path | None = None
    marked_ignore: int = 0  # of its labels, which are scored all the same
    fields: Mapping[str, str] = field(default_factory=dict)  # the others in its COCO record


@dataclass(eq=False)
class Dataset:
    """Samples and categories, each in ascending id: the order in which pycocotools breaks ties.

    `repairs` counts what the reader had to repair or assume, keyed by a phrase for people, and
    `notes` say the rest. `left_out` holds the images that are not evaluated, by the reason.

    Only the classes in `scope` are evaluated, if it has any. With `heights`, objects that are
    shorter or taller are neither missed nor false, as in COCO's ranges of size.
    """

    source: Path
    format: str
    categories: list[Category]
    samples: list[Sample]
    repairs: Counter[str] = field(default_factory=Counter)
    splits: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, list[Sample]] = field(default_factory=dict)
    scope: list[str] = field(default_factory=list)
    heights: tuple[float, float] | None = None
    has_dropped_class_0: bool = False

    def __post_init__(self) -> None:
        input_limits.CLASSES.check(len(self.categories), self.source)
        self.samples.sort(key=lambda sample: (isinstance(sample.id, str), sample.id))
        self.repairs = +self.repairs  # drops the zeros

    def count_repair(self, repair: str, number: int = 1) -> None:
        self.repairs += Counter({repair: number})

    def leave_out(self, samples: list[Sample], reason: str) -> None:
        if gone := set(samples):
            self.left_out[reason] = samples
            self.samples = [sample for sample in self.samples if sample not in gone]

    def copy(self) -> Dataset:
        """Make a copy that an evaluation may give its classes and its repairs."""
        own = copy.copy(self)
        own.repairs = self.repairs.copy()
        return own

    def of_images(self, rows: Ints) -> Dataset:
        """A copy with only these samples, in this order."""
        part = copy.copy(self)
        part.samples = [self.samples[n] for n in rows]
        return part

    def of_heights(self, heights: tuple[float, float] | None) -> Dataset:
        part = copy.copy(self)
        part.heights = heights
        return part

    def drop_labels(self, names: Collection[str], repair: str) -> None:
        """The categories stay, and so do their numbers."""
        if names:
            wanted = ~np.isin(self.names, list(names))
            self.has_dropped_class_0 |= not (wanted[0] or self.has_unused_parent)
            self.count_repair(repair, int(self.label_counts(crowds=True)[~wanted].sum()))
            self.samples = [
                replace(sample, labels=sample.labels[wanted[sample.labels.class_id]])
                for sample in self.samples
            ]

    def is_in_scope(self, name: str) -> bool:
        return not self.scope or name in self.scope

    def has_height(self, xywh: Floats) -> Bools:
        """Say which of these boxes are within `heights`."""
        shortest, tallest = self.heights or (-np.inf, np.inf)
        return np.asarray((shortest <= xywh[:, 3]) & (xywh[:, 3] <= tallest))

    def must_be_found(self, labels: Labels) -> Bools:
        return ~labels.crowd & self.has_height(labels.xywh)

    @property
    def has_unused_parent(self) -> bool:
        """Whether category 0 is the one that Roboflow puts above the real ones."""
        everything = itertools.chain(self.samples, *self.left_out.values())
        uses = (0 in sample.labels.class_id for sample in everything)
        could_be = self.format == "coco" and self.categories[0].id == 0
        return could_be and not (self.has_dropped_class_0 or any(uses))

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.categories]

    @property
    def paths(self) -> list[Path]:
        """Of the images, where they were looked for."""
        return [sample.path for sample in self.samples if sample.path]

    @property
    def labelled(self) -> bool:
        return any(len(sample.labels) for sample in self.samples)

    def joined_labels(self) -> tuple[Labels, Ints]:
        """All of them, and the position of each one's sample."""
        parts = [sample.labels for sample in self.samples]
        return Labels.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))

    def label_counts(self, *, crowds: bool = False) -> Ints:
        """The number of labels in each category."""
        labels = self.joined_labels()[0]
        counted = self.must_be_found(labels) | crowds
        return np.bincount(labels.class_id[counted], minlength=len(self.categories))

    def labels_sha256(self) -> str:
        """A hash of what scoring depends on, whatever the file's spelling or location."""
        digest = hashlib.sha256(repr([(c.id, c.name) for c in self.categories]).encode())
        for sample, labels in zip(self.samples, self.label_bytes(), strict=True):
            digest.update(repr((sample.id, tuple(sample.size), len(sample.labels))).encode())
            digest.update(labels)
        return digest.hexdigest()

    def label_bytes(self) -> Iterator[bytes]:
        """Each sample's labels, for comparing and hashing."""
        table, counts = self.joined_labels()[0].as_table(), (len(s.labels) for s in self.samples)
        return (table[rows].tobytes() for rows in slices_of(counts))
