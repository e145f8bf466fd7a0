"""The ways in which a prediction file may number its images and classes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from trteval.data.classes import map_classes
from trteval.data.dataset import Dataset, Sample
from trteval.data.paths import posix

_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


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
    own = [Class(name, index) for index, name in enumerate(dataset.names)]
    listed = own = own[dataset.has_unused_parent :]
    if names:
        listed = list(
            map(Class, names, map_classes(dataset, len(names), names, explicit).to_dataset)
        )
    ids = [category.id for category in dataset.categories[dataset.has_unused_parent :]]
    return {
        "dataset": dict(zip(ids, own, strict=True)),
        "from0": dict(enumerate(listed)),
        "from1": dict(enumerate(listed, 1)),
        "coco": dict(zip(_COCO_IDS, listed, strict=True)) if len(listed) == len(_COCO_IDS) else {},
    }
