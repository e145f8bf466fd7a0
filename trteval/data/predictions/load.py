"""Turn a prediction file or folder into results on a dataset, or say why it does not fit."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from trteval.boxes import Floats, Ints, xyxy_to_xywh
from trteval.data.dataset import Dataset, Sample
from trteval.data.load import load_dataset
from trteval.data.predictions.box_formats import LabelCheck, as_specified, mistakes
from trteval.data.predictions.numbering import Class, class_numberings, image_numberings
from trteval.data.predictions.results import CocoResults
from trteval.data.predictions.results_file import reading_results
from trteval.data.predictions.rows import Rows
from trteval.data.predictions.text_folder import read_text_rows
from trteval.errors import InputError, examples
from trteval.settings.data import CLASS_IDS, IMAGE_IDS, DataSettings, PredictionSettings
from trteval.system import input_limits

K = TypeVar("K")
_FIXES = {
    "image": "Check --split",
    "category": "Or say how they are numbered: --class-ids from1 counts from 1, "
    "--class-ids dataset ignores ids that it lacks, and --names lists the file's classes",
}


class Predictions(NamedTuple):
    """`of_other_classes` were dropped, since the dataset has no such class.

    The file `is_standard` when it says just what `write_results` would, and so can be copied.
    """

    results: CocoResults
    sha256: str
    image_ids: str
    class_ids: str
    classes: dict[int, Class]
    of_other_classes: int
    is_standard: bool


def load_predictions(
    path: Path, data: Path, settings: DataSettings, given: PredictionSettings
) -> tuple[Dataset, Predictions]:
    """The dataset is loaded while a results file is being parsed."""
    if any(settings.class_map.values()) and not settings.names:
        raise InputError("--class-map pairs the classes that --names lists. Add --names.")
    with nullcontext() if os.path.isdir(path) else reading_results(path) as wait_for_rows:
        dataset = load_dataset(data, settings)
        samples = [*dataset.samples, *(one for group in dataset.left_out.values() for one in group)]
        rows = wait_for_rows() if wait_for_rows else read_text_rows(path, samples)
    return dataset, _interpret(path, rows, dataset, samples, settings, given)


def _interpret(
    path: Path,
    rows: Rows,
    dataset: Dataset,
    samples: list[Sample],
    settings: DataSettings,
    given: PredictionSettings,
) -> Predictions:
    """`samples` end with those that were left out of the dataset. Their rows are left out too."""
    image_ids, by_image = list(map(str, rows.image.values)), image_numberings(samples)
    by_class = class_numberings(dataset, settings.names, settings.class_map)
    if given.class_ids == "dataset":  # which may hold only some of the model's classes
        others = set(rows.category.values) - by_class["dataset"].keys()
        by_class["dataset"] |= {id_: Class(f"id {id_}", None) for id_ in sorted(others)}
    wanted = ["dataset"] if rows.is_text else [given.image_ids] if given.image_ids else [*IMAGE_IDS]
    image_rule = _first_fit(path, dataset, "image", image_ids, by_image, wanted)
    wanted = [given.class_ids] if given.class_ids else _class_rules(dataset, rows, settings.names)
    class_rule = _first_fit(path, dataset, "category", rows.category.values, by_class, wanted)

    images = {rule: _column(image_ids, ids, rows.image.index) for rule, ids in by_image.items()}
    indices = {rule: {n: one.category for n, one in ids.items()} for rule, ids in by_class.items()}
    image, sizes = images[image_rule], np.array([sample.size for sample in samples], float)
    if len(image):
        counts = np.bincount(image)
        input_limits.DETECTIONS.check(counts.max(), f"{path}, on {samples[counts.argmax()].file}")
        check = LabelCheck(samples, image, rows.score)
        few, box = check.rows, rows.box[check.rows]
        hits = {
            rule: check.hits(one[few], as_specified(box, sizes[one[few]], rows.is_text))
            for rule, one in images.items()
        }
        found, true_class = hits[image_rule]
        if not (given.image_ids or rows.is_text):
            landing = {rule: len(hit) for rule, (hit, _) in hits.items()}
            _refuse_if_ambiguous(path, "image", IMAGE_IDS, landing, image_rule, check)
        _check_boxes(path, rows, sizes, check, image, len(found), given.imgsz)
        if not given.class_ids:
            written = rows.category.index[few[found]]
            agreeing = {
                rule: int((_column(rows.category.values, ids, written) == true_class).sum())
                for rule, ids in indices.items()
            }
            _refuse_if_ambiguous(path, "class", CLASS_IDS, agreeing, class_rule, check)

    class_id = _column(rows.category.values, indices[class_rule], rows.category.index)
    xywh = xyxy_to_xywh(as_specified(rows.box, sizes[image], True)) if rows.is_text else rows.box
    evaluated = image < len(dataset.samples)
    kept = np.flatnonzero(evaluated & (class_id >= 0))
    kept = kept[np.argsort(image[kept], kind="stable")]
    results = CocoResults(image, class_id, xywh, rows.score)
    if not np.array_equal(kept, np.arange(len(image))):
        results = replace(results[kept], position=kept)
    dropped = int(evaluated.sum()) - len(kept)
    is_standard = (
        rows.is_plain
        and len(kept) == len(image)
        and all(samples[by_image[image_rule][str(id_)]].id == id_ for id_ in rows.image.values)
        and all(by_class["dataset"].get(n) == by_class[class_rule][n] for n in rows.category.values)
    )
    return Predictions(
        results, rows.sha256, image_rule, class_rule, by_class[class_rule], dropped, is_standard
    )


def _class_rules(dataset: Dataset, rows: Rows, names: list[str] | None) -> list[str]:
    """In the order in which they are tried."""
    if rows.is_text:
        return ["from0"]
    if names and names != dataset.names:
        return ["from0", "from1", "coco"]
    return ["dataset", "from0", "coco"]


def _first_fit(
    path: Path,
    dataset: Dataset,
    kind: str,
    ids: Sequence[K],
    numberings: Mapping[str, Collection[K]],
    rules: Sequence[str],
) -> str:
    unknown = {rule: [id_ for id_ in ids if id_ not in numberings[rule]] for rule in rules}
    nearest = min(rules, key=lambda rule: len(unknown[rule]))
    if unknown[nearest]:
        own = [one.id for one in (dataset.samples if kind == "image" else dataset.categories)]
        raise InputError(
            f"{path}: its {kind} ids {examples(unknown[nearest])} are not in {dataset.source}, "
            f"which has {examples(own, 3)}. Score against the dataset that they were made for. "
            f"{_FIXES[kind]}."
        )
    return nearest


def _column(values: Sequence[K], meaning: Mapping[K, int | None], index: Ints) -> Ints:
    """Each row's meaning, or -1 where it has none."""
    table = [-1 if (found := meaning.get(value)) is None else found for value in values]
    return np.array(table, np.int32)[index]


def _refuse_if_ambiguous(
    path: Path, kind: str, words: dict[str, str], hits: dict[str, int], rule: str, check: LabelCheck
) -> None:
    best = max(hits, key=hits.__getitem__)
    if check.prefers(hits[best], hits[rule]):
        raise InputError(
            f"{path}: its {kind} ids are ambiguous. Taken as {words[rule]}, its best detections "
            f"find {hits[rule]:,} labels, but taken as {words[best]}, {hits[best]:,}. Say which "
            f"with --{kind}-ids {rule} or --{kind}-ids {best}."
        )


def _check_boxes(
    path: Path,
    rows: Rows,
    sizes: Floats,
    check: LabelCheck,
    image: Ints,
    hits: int,
    imgsz: int | None,
) -> None:
    few, box = check.rows, rows.box
    size = sizes[image[few]]
    first = f"The first are {examples(box[:2].tolist())}."
    if not rows.is_text and 0 < max(box.max(), -box.min()) <= 2:
        raise InputError(
            f"{path}: no box reaches past pixel 2, so they look normalised. Multiply them by each "
            f"image's width and height. {first}"
        )
    others = {
        looks: len(check.hits(image[few], xyxy)[0])
        for looks, xyxy in mistakes(box[few], rows.score[few], size, rows.is_text, imgsz)
    }
    best = max(others, key=others.__getitem__)
    if check.prefers(others[best], hits):
        raise InputError(
            f"{path}: its boxes look {best}. As they stand, the best of them land on {hits:,} "
            f"labels, and read so, on {others[best]:,}. {first}"
        )
    if hits >= check.labels / 10:
        return
    size = sizes[image]
    xyxy = as_specified(box, size, rows.is_text)
    outside = ((xyxy[:, :2] + xyxy[:, 2:]) / 2 > size * 1.05).any(1)
    if outside.sum() > len(box) / 10 + 1:
        raise InputError(
            f"{path}: {outside.sum():,} of its {len(box):,} boxes lie mostly outside their images, "
            f"such as {box[outside.argmax()].tolist()}. Write left, top, width and height, in the "
            "pixels of the image that was labelled."
        )
