"""The ways in which a prediction file may number its images and classes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from trteval.data.classes import COCO_IDS, is_among, map_classes
from trteval.data.dataset import Dataset, Sample
from trteval.data.paths import posix
from trteval.data.predictions.rows import Rows
from trteval.errors import InputError


class Class(NamedTuple):
    """`category` indexes the dataset's, and is None for a class that it does not have."""

    name: str
    category: int | None


def image_numberings(samples: Sequence[Sample]) -> dict[str, dict[str, int]]:
    """Each gives the position among `samples` for an id as text."""
    names = []
    for position, sample in enumerate(samples):
        file = posix(sample.file)
        number = file.stem.lstrip("0") or "0" if file.stem.isdecimal() else file.stem
        names += [(name, position) for name in {number, file.stem, file.name, sample.file}]
    uses = Counter(name for name, _ in names)
    return {
        "dataset": {str(sample.id): position for position, sample in enumerate(samples)},
        "stem": {name: position for name, position in names if uses[name] == 1},
    }


def class_numberings(
    dataset: Dataset, names: Sequence[str] | None, explicit: dict[str, str]
) -> dict[str, dict[int, Class]]:
    """`names` are the classes of whatever made the predictions. Else they are the dataset's."""
    own = [
        Class(name, n if dataset.is_in_scope(name) and explicit.get(name) != "" else None)
        for n, name in enumerate(dataset.names)
    ]
    listed = own = own[dataset.has_unused_parent :]
    if names:
        listed = _paired(dataset, names, explicit)
    ids = [category.id for category in dataset.categories[dataset.has_unused_parent :]]
    return {
        "dataset": dict(zip(ids, own, strict=True)),
        "from0": dict(enumerate(listed)),
        "from1": dict(enumerate(listed, 1)),
        "coco": dict(zip(COCO_IDS, listed, strict=True)) if len(listed) == len(COCO_IDS) else {},
    }


def classes_by_name(
    dataset: Dataset, rows: Rows, names: Sequence[str] | None, explicit: dict[str, str]
) -> dict[int, Class]:
    """For a file that names its classes, though perhaps only those that were detected.

    A class that it lacks was never detected, unless a name that the dataset lacks could be it.
    """
    listed, written = list(names or ()), rows.class_names
    by_number = dict(enumerate(listed)) or ({} if rows.matched else written)
    for name, target in (explicit := dict(explicit)).items():
        if target.isdecimal() and target not in (*listed, *written.values()):
            if int(target) not in by_number:
                raise InputError(f"--class-map: the predictions have no class {target}. Name it.")
            explicit[name] = by_number[int(target)]
    listed += [name for name in dict.fromkeys(written.values()) if name not in listed]
    expected = list(filter(None, (explicit.get(name, name) for name in dataset.names)))
    if all(is_among(name, [*expected, *dataset.names]) for name in listed):
        listed += [name for name in dict.fromkeys(expected) if not is_among(name, listed)]
    try:
        classes = _paired(dataset, listed, explicit)
    except InputError as error:
        more = "" if names else " If the model has classes that it never detected, give --names."
        raise InputError(f"{error}{more}") from None
    return {id_: classes[listed.index(name)] for id_, name in written.items()}


def _paired(dataset: Dataset, names: Sequence[str], explicit: dict[str, str]) -> list[Class]:
    return list(map(Class, names, map_classes(dataset, len(names), names, explicit).to_dataset))
