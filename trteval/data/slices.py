"""Choose a part of a dataset: by the images' paths or fields, or by the objects' height."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from trteval.boxes import Ints
from trteval.data.dataset import Dataset, Sample
from trteval.data.paths import posix
from trteval.errors import InputError, examples

_MOST_SLICES = 200


@dataclass(frozen=True, kw_only=True)
class Selection:
    """An image must meet every key that is set, by any one of that key's values.

    `images` are patterns on its path, `folder` names a folder that it lies in, and `where` has
    fields of its COCO record. Heights are in the pixels of the labelled image, ends included.
    """

    images: list[str] = field(default_factory=list)
    folder: list[str] = field(default_factory=list)
    where: dict[str, list[str]] = field(default_factory=dict)
    min_height: float | None = None
    max_height: float | None = None

    @property
    def heights(self) -> tuple[float, float] | None:
        if self.min_height is None and self.max_height is None:
            return None
        return self.min_height or 0, np.inf if self.max_height is None else self.max_height

    def has(self, sample: Sample) -> bool:
        path = f"/{posix(sample.file)}"
        patterns = (f"*/{posix(pattern)}" for pattern in self.images)
        folders = (f"/{str(posix(folder)).strip('/')}/" for folder in self.folder)
        return (
            (not self.images or any(fnmatch.fnmatchcase(path, one) for one in patterns))
            and (not self.folder or any(one in path for one in folders))
            and all(_field(sample, key) in values for key, values in self.where.items())
        )


def _field(sample: Sample, key: str) -> str | None:
    return sample.fields.get(key, sample.fields.get(f"attributes.{key}"))


def rows_of(name: str, selection: Selection, dataset: Dataset) -> Ints:
    """Give the positions of a slice's images. Raises InputError if it matches nothing."""
    rows = np.flatnonzero(list(map(selection.has, dataset.samples)))
    where = f"The slice {name!r} matches nothing"
    if not len(rows):
        raise InputError(f"{where}. {_what_there_is(selection, dataset)}")
    alone = {pattern: Selection(images=[pattern]) for pattern in selection.images}
    alone |= {folder: Selection(folder=[folder]) for folder in selection.folder}
    for text, one in alone.items():
        if not any(map(one.has, dataset.samples)):
            there = _what_there_is(one, dataset)
            raise InputError(f"In the slice {name!r}, {text!r} matches no image. {there}")
    part = dataset.of_images(rows).of_heights(selection.heights)
    if selection.heights and not part.label_counts().any():
        raise InputError(f"{where}: no labelled object in its images has such a height.")
    return rows


def _what_there_is(selection: Selection, dataset: Dataset) -> str:
    for key, wanted in selection.where.items():
        values = {_field(sample, key) for sample in dataset.samples} - {None}
        if not values:
            return _no_such_field(key, dataset)
        if values.isdisjoint(wanted):
            return f"The values of {key} are {examples(sorted(map(str, values)), 8)}."
    files = [sample.file for sample in dataset.samples]
    return f"The images' paths are like {examples(dict.fromkeys([files[0], files[-1]]))}."


def _no_such_field(key: str, dataset: Dataset) -> str:
    known = sorted({name for sample in dataset.samples for name in sample.fields})
    others = f"Their fields are {examples(known, 8)}" if known else "They have none of their own"
    return f"No image has the field {key!r} in a COCO record. {others}."


def split_by(key: str, dataset: Dataset) -> Iterator[tuple[str, Ints]]:
    """Give the name and the images of each folder, or of each value of a field."""
    if key == "folder":
        values = [str(posix(sample.file).parent) for sample in dataset.samples]
        if set(values) == {"."}:
            raise InputError("--slice-by folder: all the images are in one folder.")
    else:
        found = [_field(sample, key) for sample in dataset.samples]
        if set(found) == {None}:
            raise InputError(
                f"--slice-by takes 'folder' or a field. {_no_such_field(key, dataset)}"
            )
        values = [f"no {key}" if value is None else f"{key} {value}" for value in found]
    names, number = np.unique(values, return_inverse=True)
    if len(names) > _MOST_SLICES:
        raise InputError(
            f"--slice-by {key} gives {len(names):,} slices, of {_MOST_SLICES} at most."
        )
    return ((name, np.flatnonzero(number == n)) for n, name in enumerate(names.tolist()))
