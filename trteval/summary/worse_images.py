"""The images that got worse, and the deployed detections that differ on them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.boxes import Detections, Floats, Ints, xyxy_to_xywh
from trteval.data.dataset import Sample
from trteval.data.images.decode import read_size
from trteval.data.paths import find_images, posix
from trteval.data.unlabelled import ImageFile
from trteval.errors import InputError
from trteval.metrics.deployed import tally
from trteval.run.folder import RunData
from trteval.run.record import ImageRecord
from trteval.system.files import sha256_of_file
from trteval.verdict.agreement import pair_up, sum_by_image
from trteval.verdict.pair import RunPair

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
    """Finds an image where it was, or else in `folder`: by its hash, or else by name and size."""

    def __init__(self, folder: Path | None) -> None:
        self._paths = find_images(folder) if folder else []

    def find(self, image: ImageRecord, sample: Sample, exif: bool) -> Path | None:
        name = posix(image.path or sample.file).name
        named = [path for path in self._paths if path.name == name]
        places = [Path(image.path)] if image.path else []
        if not image.sha256:  # `score` reads only the headers
            places += [] if named[1:] else named
            return next((path for path in places if _has_size(path, sample, exif)), None)
        for path in places + named:
            if ImageFile(str(path), image.sha256).is_unchanged():
                return path
        return self._by_hash.get(image.sha256)

    @cached_property
    def _by_hash(self) -> dict[str, Path]:
        return {sha256_of_file(path): path for path in self._paths}


def _has_size(path: Path, sample: Sample, exif: bool) -> bool:
    try:
        return read_size(path, exif) == sample.size
    except InputError:
        return False


def worse_images(pair: RunPair, pictures: Pictures) -> WorseImages:
    runs, candidate = pair.untouched, pair.runs[1]
    counts, dataset = _worsening(*runs), runs[0].dataset
    worse = np.sum(list(counts.values()), 0)
    found = [run.deployed.per_image(len(worse)) for run in runs]
    chosen = [n for n in np.argsort(-worse, kind="stable")[:_IMAGES].tolist() if worse[n] > 0]
    images = []
    for index in chosen:
        sample, exif = dataset.samples[index], candidate.record.settings.exif
        places = (pictures.find(run.images[index], sample, exif) for run in runs[::-1])
        if path := next(filter(None, places), None):
            note = ", ".join(f"{int(n[index]):+} {name}" for name, n in counts.items() if n[index])
            sides = _boxes(found[0][index], found[1][index], dataset.names)
            images.append(WorseImage(sample.file, path, note, sides))
    return WorseImages(images, int((worse > 0).sum()), len(chosen) - len(images))


def _worsening(reference: RunData, candidate: RunData) -> dict[str, Ints]:
    if not reference.dataset.labelled:
        sums = sum_by_image(reference, candidate)
        return {name: getattr(sums, name) for name in ("lost", "new", "reclassified")}
    before, after = (tally(run.dataset, run.deployed).count() for run in (reference, candidate))
    false = (after.found - after.true) - (before.found - before.true)
    return {"missed": before.true - after.true, "false": false}


def _boxes(before: Detections, after: Detections, names: list[str]) -> tuple[list[Box], list[Box]]:
    old, new, _ = pair_up(before, after)
    same = before.class_id[old] == after.class_id[new]

    def side(found: Detections, matched: Ints) -> list[Box]:
        rows = enumerate(zip(xyxy_to_xywh(found.xyxy), found.class_id, found.score, strict=True))
        return [Box(box, names[kind], score, n not in matched) for n, (box, kind, score) in rows]

    return side(before, old[same]), side(after, new[same])
