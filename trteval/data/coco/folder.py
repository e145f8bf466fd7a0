"""Find the COCO files of a folder's splits, and pool them."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from trteval.data.coco.annotations import read_coco
from trteval.data.dataset import Dataset
from trteval.data.splits import VAL_OR_TEST, choose_splits, kind_of, split_of
from trteval.errors import InputError, examples
from trteval.settings.data import DataSettings
from trteval.system.files import read_start

_OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")
_NO_LABELS = (".", "notes.json")  # Label Studio lists a YOLO export's categories there
# A results file is a list, and LabelMe's and other tools' files begin with other keys.
_FIRST_KEY = re.compile(rb"\A[^[{]*\{\W*(info|licenses|images|annotations|categories|type)\b")


def find_coco_files(folder: Path) -> dict[Path, str]:
    """Each with the split that its name or its folder gives it, if any."""
    inner = [
        one
        for one in sorted(folder.glob("*"))
        if kind_of(one.name) or one.name.lower() == "annotations"
    ]
    return {
        file: split_of([*re.split(r"[._ -]", file.stem), "" if home == folder else home.name])
        for home in (folder, *inner)
        for file in sorted(home.glob("*.[jJ][sS][oO][nN]"))
        if not file.name.startswith(_OTHER_TASKS + _NO_LABELS) and is_coco(file)
    }


def is_coco(file: Path) -> bool:
    return bool(_FIRST_KEY.search(read_start(file).replace(b"\0", b"")))


def read_coco_folder(folder: Path, files: dict[Path, str], settings: DataSettings) -> Dataset:
    splits = choose_splits(folder, files.values(), settings.splits, VAL_OR_TEST)
    chosen = [file for file, split in files.items() if not splits or split in splits]
    if len(chosen) > max(len(splits), 1):
        held = examples(file.relative_to(folder).as_posix() for file in chosen)
        raise InputError(f"{folder}: it holds {held}. Give --data the one to evaluate on.")
    parts = {files[file]: read_coco(file, settings) for file in chosen}
    return _pool(folder, parts) if len(parts) > 1 else replace(*parts.values(), splits=splits)


def _pool(folder: Path, parts: dict[str, Dataset]) -> Dataset:
    categories = sorted({c for part in parts.values() for c in part.categories}, key=lambda c: c.id)
    if odd := [id_ for id_, count in Counter(c.id for c in categories).items() if count > 1]:
        raise InputError(
            f"{folder}: its splits give the category ids {examples(odd)} different names, so they "
            "cannot be pooled. Evaluate them one at a time."
        )
    ids = [str(sample.id) for part in parts.values() for sample in part.samples]
    clash = len(set(ids)) < len(ids)  # Roboflow numbers each split from 0
    samples = []
    for split, part in parts.items():
        index = np.array([categories.index(category) for category in part.categories], np.int32)
        samples += [
            replace(
                sample,
                id=f"{split}/{sample.id}" if clash else sample.id,
                file=f"{split}/{sample.file}",
                labels=replace(sample.labels, class_id=index[sample.labels.class_id]),
            )
            for sample in part.samples
        ]
    repairs = sum((part.repairs for part in parts.values()), Counter[str]())
    repairs["image ids written as split/id, since the splits repeat them"] = clash * len(ids)
    return Dataset(folder, "coco", categories, samples, repairs, list(parts))
