"""The images that got worse, and the deployed detections that differ on them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.boxes import Detections, Floats, Ints, xyxy_to_xywh
from trteval.data.paths import find_images, posix
from trteval.data.unlabelled import ImageFile
from trteval.metrics.deployed import tally
from trteval.run.folder import Run, RunData, load_data
from trteval.run.record import ImageRecord
from trteval.system.files import sha256_of_file
from trteval.verdict.agreement import pair_up, sum_by_image

_IMAGES = 4


class Box(NamedTuple):
    """It is `unmatched` when the other run has no such detection."""

    xywh: Floats
    name: str
    score: float
    unmatched: bool


@dataclass(frozen=True)
class WorseImage:
    """`sides` are the reference's boxes and the candidate's."""

    file: str
    path: Path
    note: str
    sides: tuple[list[Box], list[Box]]


@dataclass(frozen=True)
class WorseImages:
    """`total` images got worse. `missing` of the worst could not be found."""

    images: list[WorseImage]
    total: int
    missing: int


class Pictures:
    """Finds an image by its hash: where it was, or else in `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self._paths = find_images(folder) if folder else []

    def find(self, image: ImageRecord) -> Path | None:
        if not (image.path and image.sha256):
            return None
        name = posix(image.path).name
        for path in (Path(image.path), *(path for path in self._paths if path.name == name)):
            if ImageFile(str(path), image.sha256).is_unchanged():
                return path
        return self._by_hash.get(image.sha256)

    @cached_property
    def _by_hash(self) -> dict[str, Path]:
        return {sha256_of_file(path): path for path in self._paths}


def worse_images(reference: Run, candidate: Run, pictures: Pictures) -> WorseImages:
    runs = load_data(reference), load_data(candidate)
    counts, dataset = _worsening(*runs), runs[0].dataset
    worse = np.sum(list(counts.values()), 0)
    found = [run.deployed.per_image(len(worse)) for run in runs]
    chosen = [n for n in np.argsort(-worse, kind="stable")[:_IMAGES].tolist() if worse[n] > 0]
    images = []
    for index in chosen:
        if path := pictures.find(runs[1].images[index]) or pictures.find(runs[0].images[index]):
            note = ", ".join(f"{int(n[index]):+} {name}" for name, n in counts.items() if n[index])
            sides = _boxes(found[0][index], found[1][index], dataset.names)
            images.append(WorseImage(dataset.samples[index].file, path, note, sides))
    return WorseImages(images, int((worse > 0).sum()), len(chosen) - len(images))


def _worsening(reference: RunData, candidate: RunData) -> dict[str, Ints]:
    if not reference.dataset.labelled:
        sums = sum_by_image(reference, candidate)
        return {name: getattr(sums, name) for name in ("lost", "new", "reclassified")}
    before, after = (tally(run.dataset, run.deployed) for run in (reference, candidate))
    false = (after.found - after.true) - (before.found - before.true)
    return {"missed": before.true - after.true, "false": false}


def _boxes(before: Detections, after: Detections, names: list[str]) -> tuple[list[Box], list[Box]]:
    old, new, _ = pair_up(before, after)
    same = before.class_id[old] == after.class_id[new]

    def side(found: Detections, matched: Ints) -> list[Box]:
        rows = enumerate(zip(xyxy_to_xywh(found.xyxy), found.class_id, found.score, strict=True))
        return [Box(box, names[kind], score, n not in matched) for n, (box, kind, score) in rows]

    return side(before, old[same]), side(after, new[same])
