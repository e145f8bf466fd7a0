"""Decide which of the dataset's categories each of the model's classes stands for."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trteval.boxes import Detections
from trteval.data.dataset import Dataset
from trteval.errors import InputError, examples

COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_SURELY_USED = 0.25  # a score that an untrained class never gets
_FIX = (
    "Pair them with --class-map DATASET_CLASS=MODEL_CLASS, once for each class, or leave one out "
    "with --class-map DATASET_CLASS=."
)


@dataclass(frozen=True)
class ClassMap:
    """For each model class, an index into the dataset's categories, or None if it is not there.

    With `has_spare`, the model's last class is taken to be one that training never used.
    """

    rule: str
    to_dataset: list[int | None]
    names: list[str] | None = None
    has_spare: bool = False

    def apply(self, per_image: Sequence[Detections]) -> list[Detections]:
        """Renumber to the dataset's classes, and drop the classes that it does not have."""
        detections, counts = Detections.concatenate(per_image), list(map(len, per_image))
        table = np.array([-1 if index is None else index for index in self.to_dataset], np.int32)
        if detections.class_id.max(initial=0) >= len(table):
            raise InputError(
                f"The model gives class {detections.class_id.max()}, and was taken to have only "
                f"{len(table)}, counted from 0. List its classes with --names."
            )
        in_last = detections.score[detections.class_id == len(table) - 1]
        if self.has_spare and in_last.max(initial=0) > _SURELY_USED:
            raise InputError(
                f"The model has {len(table)} classes and finds objects of the last one, so it is "
                "another that is unused. List all of them, in its own order, with --names."
            )
        renumbered = replace(detections, class_id=table[detections.class_id]).split(counts)
        if None not in self.to_dataset:
            return renumbered
        return [found[found.class_id >= 0] for found in renumbered]


def choose_classes(wanted: Sequence[str], names: Sequence[str], owner: object) -> list[int]:
    """Find the classes of --classes among the `owner`'s names. A name comes before an index."""
    chosen = set()
    for word in wanted:
        if found := _matches(word, names):
            chosen.update(found)
        elif re.fullmatch(r"[0-9]{1,9}", word) and int(word) < len(names):
            chosen.add(int(word))
        else:
            near = difflib.get_close_matches(word, names, 1)
            known = f"Its {len(names)} classes, from 0, are {examples(names, 8)}."
            advice = f"Did you mean {near[0]!r}?" if near else known
            raise InputError(f"--classes: {owner} has no class {word!r}. {advice}")
    return sorted(chosen)


def set_scope(dataset: Dataset, wanted: Sequence[str]) -> None:
    if wanted:
        names = dataset.names[dataset.has_unused_parent :]
        chosen = choose_classes(wanted, names, dataset.source)
        dataset.scope = list(dict.fromkeys(names[number] for number in chosen))


def map_classes(
    dataset: Dataset, classes: int, names: Sequence[str] | None, explicit: Mapping[str, str]
) -> ClassMap:
    """Pair by `explicit` (dataset name to model name or index), then by name.

    A model without names is paired by ascending category id. Every category that has labels must
    find a class of its own. Those outside the dataset's scope get none.
    """
    found = _pair(dataset, classes, names, explicit)
    wanted = {n for n, name in enumerate(dataset.names) if dataset.is_in_scope(name)}
    return replace(found, to_dataset=[n if n in wanted else None for n in found.to_dataset])


def _pair(
    dataset: Dataset, classes: int, names: Sequence[str] | None, explicit: Mapping[str, str]
) -> ClassMap:
    labelled = dataset.label_counts(crowds=True) > 0
    if not explicit and names is None:
        return _by_order(dataset, classes)
    if not explicit and list(names or ()) == dataset.names:
        return ClassMap("name", list(range(classes)), dataset.names)
    if unknown := [name for name in explicit if name not in dataset.names]:
        raise InputError(f"--class-map: {dataset.source} has no class {examples(unknown)}.")

    to_dataset: list[int | None] = [None] * classes
    unpaired = []
    # Labelled categories choose first: Roboflow adds an unused one that may repeat a real name.
    for index in np.argsort(~labelled, kind="stable").tolist():
        name = dataset.categories[index].name
        if explicit.get(name) == "":
            continue
        if name in explicit:
            matches = _explicit_match(explicit[name], classes, names or ())
        else:
            matches = _matches(name, names or ())
        if len(matches) == 1 and to_dataset[matches[0]] is None:
            to_dataset[matches[0]] = index
        elif labelled[index] and matches:
            raise InputError(
                f"{dataset.source}: its class {name!r} has no model class to itself, since the "
                "name is repeated in the dataset, the model or --class-map. Make them distinct."
            )
        elif labelled[index]:
            unpaired.append(name)
    if unpaired:
        known = f"whose classes are {examples(names, 8)}" if names else "which has no class names"
        advice = "Check that the model was trained for this dataset."
        if all(is_placeholder(name, number) for number, name in enumerate(names or ())):
            advice = "Give --names a file of its real classes, in its own order. Or:"
        raise InputError(
            f"{dataset.source}: its classes {examples(unpaired)} are not in the model, {known}. "
            f"{advice} {_FIX}"
        )
    return ClassMap("explicit" if explicit else "name", to_dataset, list(names) if names else None)


def is_placeholder(name: str, number: int) -> bool:
    """Whether it is what an exporter writes for a class that has no name."""
    return name in (str(number), f"class{number}")


def is_among(name: str, names: Sequence[str]) -> bool:
    return bool(_matches(name, names))


def _by_order(dataset: Dataset, classes: int) -> ClassMap:
    count = len(dataset.categories)
    if count == classes or (dataset.has_unused_parent and count == classes + 1):
        return ClassMap("order", list(range(count - classes, count)))
    if (count, classes) == (len(COCO_IDS), COCO_IDS[-1] + 1):  # a score for each of COCO's ids
        places = {category: index for index, category in enumerate(COCO_IDS)}
        return ClassMap("order", list(map(places.get, range(classes))))
    raise InputError(
        f"{dataset.source}: it has {count} classes, and the model has {classes} with no names in "
        f"its metadata. Give --names a file of them. Or: {_FIX} Model classes are numbered from 0."
    )


def _explicit_match(target: str, classes: int, names: Sequence[str]) -> list[int]:
    if matches := _matches(target, names):
        return matches
    if re.fullmatch(r"[0-9]{1,9}", target) and int(target) < classes:
        return [int(target)]
    raise InputError(f"--class-map: the model has no class {target!r}; it has {classes} classes.")


def _matches(name: str, names: Sequence[str]) -> list[int]:
    """The classes of exactly this name or, failing that, of this name however it is spelled."""
    exact = [index for index, other in enumerate(names) if other == name]
    return exact or [index for index, other in enumerate(names) if _plain(other) == _plain(name)]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()
