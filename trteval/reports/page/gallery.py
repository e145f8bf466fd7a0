"""The images that got worse, with the reference's deployed boxes beside the candidate's."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.boxes import Detections, Ints, xyxy_to_xywh
from trteval.data.paths import find_images
from trteval.data.unlabelled import ImageFile
from trteval.files import sha256_of_file
from trteval.metrics.deployed import tally
from trteval.reports.text import label
from trteval.reports.thumbnail import thumbnail
from trteval.run.folder import Run, RunData, load_data
from trteval.run.record import ImageRecord
from trteval.verdict.agreement import pair_up, sum_by_image

_IMAGES, _SIDE = 4, 480


class Box(NamedTuple):
    """In the thumbnail's pixels. It is `odd` when the other run has no such detection."""

    xywh: list[float]
    text: str
    odd: bool


@dataclass(frozen=True)
class Worse:
    file: str
    note: str
    size: tuple[int, int]
    jpeg: str
    sides: tuple[list[Box], list[Box]]


@dataclass(frozen=True)
class Gallery:
    """`total` images got worse. `missing` of those chosen could not be found."""

    images: list[Worse]
    total: int
    missing: int


class Pictures:
    """Finds an image by its hash: where it was, or else in `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self._paths = find_images(folder) if folder else []

    def find(self, image: ImageRecord) -> Path | None:
        if not (image.path and image.sha256):
            return None
        name = Path(image.path.replace("\\", "/")).name
        for path in (Path(image.path), *(path for path in self._paths if path.name == name)):
            if ImageFile(str(path), image.sha256).is_unchanged():
                return path
        return self._by_hash.get(image.sha256)

    @cached_property
    def _by_hash(self) -> dict[str, Path]:
        return {sha256_of_file(path): path for path in self._paths}


def gallery(reference: Run, candidate: Run, pictures: Pictures) -> Gallery:
    runs = load_data(reference), load_data(candidate)
    counts = _worsening(*runs)
    worse = np.sum(list(counts.values()), 0)
    found = [run.deployed.per_image(len(worse)) for run in runs]
    chosen = [n for n in np.argsort(-worse, kind="stable")[:_IMAGES].tolist() if worse[n] > 0]
    images = []
    for index in chosen:
        if path := pictures.find(runs[1].images[index]) or pictures.find(runs[0].images[index]):
            note = ", ".join(f"{int(n[index]):+} {name}" for name, n in counts.items() if n[index])
            size, scale, jpeg = _thumbnail(path, candidate.record.settings.exif)
            sides = _boxes(found[0][index], found[1][index], runs[0].dataset.names, scale)
            images.append(Worse(runs[0].dataset.samples[index].file, note, size, jpeg, sides))
    return Gallery(images, int((worse > 0).sum()), len(chosen) - len(images))


def _worsening(reference: RunData, candidate: RunData) -> dict[str, Ints]:
    if not reference.dataset.labelled:
        sums = sum_by_image(reference, candidate)
        return {name: getattr(sums, name) for name in ("lost", "new", "reclassified")}
    before, after = (tally(run.dataset, run.deployed) for run in (reference, candidate))
    false = (after.found - after.true) - (before.found - before.true)
    return {"missed": before.true - after.true, "false": false}


def _thumbnail(path: Path, exif: bool) -> tuple[tuple[int, int], float, str]:
    picture, scale = thumbnail(path, exif, (_SIDE, _SIDE))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=75)
    return picture.size, scale, base64.b64encode(jpeg.getvalue()).decode()


def _boxes(
    before: Detections, after: Detections, names: list[str], scale: float
) -> tuple[list[Box], list[Box]]:
    old, new, _ = pair_up(before, after)
    same = before.class_id[old] == after.class_id[new]

    def side(found: Detections, matched: Ints) -> list[Box]:
        xywh = xyxy_to_xywh(found.xyxy * scale).round(1).tolist()
        boxes = [
            Box(box, f"{label(names[found.class_id[n]])} {found.score[n]:.2f}", n not in matched)
            for n, box in enumerate(xywh)
        ]
        return sorted(boxes, key=lambda box: box.odd)

    return side(before, old[same]), side(after, new[same])
