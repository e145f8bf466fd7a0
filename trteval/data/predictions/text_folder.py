"""Read a folder of YOLO text files with confidences."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trteval.data.dataset import Sample
from trteval.data.paths import find_files, posix
from trteval.data.predictions.rows import Column, Rows
from trteval.data.yolo.labels import read_rows
from trteval.data.yolo.reader import is_label_file
from trteval.errors import InputError, examples
from trteval.system import input_limits
from trteval.system.files import sha256_of, sha256_of_file

_MOST_OVERHANG = 0.5  # a detection further outside than this is in the wrong unit


def read_text_rows(folder: Path, samples: Sequence[Sample]) -> Rows:
    """A file is its image's by stem and, where stems repeat, by its folders."""
    files = list(filter(is_label_file, find_files(folder, {".txt"})))
    if not files:
        raise InputError(
            f"{folder}: it holds no .txt file. Give a COCO results file, or a folder with a YOLO "
            "text file for each image that has detections."
        )
    by_stem, owners, unknown = defaultdict(list), dict[Sample, Path](), []
    for sample in samples:
        by_stem[posix(sample.file).stem].append(sample)
    for file in files:
        found = by_stem[file.stem]
        if found[1:]:
            found = [
                s for s in found if file.match(str(posix(s.file).with_suffix(".txt")))
            ] or found
        if found[1:] or (found and owners.setdefault(found[0], file) != file):
            rivals = [sample.file for sample in found] if found[1:] else [str(owners[found[0]])]
            raise InputError(
                f"{file}: its name fits {examples(rivals)} as well, so its image is in doubt. Keep "
                "one file for each image, in subfolders like the images'."
            )
        unknown += [] if found else [file.name]
    if unknown:
        raise InputError(
            f"{folder}: {examples(unknown)} belong to no image of the dataset, whose images are "
            f"{examples((sample.file for sample in samples), 3)}. Check --data and --split."
        )
    tables = [
        np.reshape(read_rows(f, input_limits.DETECTIONS, _prediction), (-1, 6))
        for f in owners.values()
    ]
    table = np.concatenate(tables)
    index = np.repeat(np.arange(len(tables)), [len(one) for one in tables])
    classes, class_index = np.unique(table[:, 0].astype(int), return_inverse=True)
    return Rows(
        is_text=True,
        sha256=sha256_of("".join(file.name + sha256_of_file(file) for file in files).encode()),
        image=Column([sample.id for sample in owners], index),
        category=Column(classes.tolist(), class_index),
        box=table[:, 1:5],
        score=table[:, 5],
    )


def _prediction(row: list[float]) -> list[float]:
    if len(row) == 5:
        raise ValueError(
            "it has no confidence, and AP cannot be computed without. Write one as a sixth "
            "number, as YOLOv5's --save-conf does"
        )
    if len(row) != 6:
        raise ValueError(f"expected a class, a box and a confidence, but found {len(row)} numbers")
    class_id, *box, score = row
    if not (class_id.is_integer() and 0 <= class_id <= input_limits.CLASSES.most):
        raise ValueError(f"{class_id:g} is not a class; the class comes first, as a whole number")
    if not (
        all(abs(value - 0.5) <= 0.5 + _MOST_OVERHANG for value in box[:2])
        and all(0 <= side <= 4 for side in box[2:])
    ):
        raise ValueError(
            f"a box is its centre and size from 0 to 1, and not {' '.join(f'{v:g}' for v in box)}; "
            "divide pixels by the image's width and height, and put the confidence last"
        )
    if not abs(score) < input_limits.FARTHEST_PIXEL:
        raise ValueError(f"its confidence is {score:g}")
    return row
