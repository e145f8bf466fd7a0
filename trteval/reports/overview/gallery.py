"""What changed on each image that got worse: both runs' deployed detections, and the labels."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.images.decode import thumbnail
from trteval.metrics.deployed import tally
from trteval.reports.document import Thumbnail
from trteval.run.folder import RunData
from trteval.run.pictures import Pictures
from trteval.verdict.agreement import pair_up, sum_by_image
from trteval.verdict.pair import RunPair
from trteval.verdict.worse_images import WorseImage, worse_images

_THUMBNAIL_ROOM = (560, 560)


class Box(NamedTuple):
    """`change` says how it differs from the other run, and is empty if it does not."""

    xywh: Floats
    name: str
    score: float
    change: str


@dataclass(frozen=True)
class Shown:
    """`sides` are the reference's boxes and the candidate's, in the native image.

    `thumbnail` is that image at `scale`, if its picture was sought and found.
    """

    image: WorseImage
    labels: Floats
    sides: tuple[list[Box], list[Box]]
    thumbnail: Thumbnail | None = None
    scale: float = 1


@dataclass(frozen=True)
class WorseImages:
    """Every image, the worst first. The pictures of the first `sought` were looked for."""

    images: list[Shown]
    sought: int

    @property
    def missing(self) -> int:
        return sum(not one.thumbnail for one in self.images[: self.sought])


def find_worse_images(pair: RunPair, pictures: Pictures, most_pictures: int) -> WorseImages:
    runs = pair.untouched
    exif = pair.runs[1].record.settings.exif
    dataset = runs[0].dataset
    tallies = [tally(dataset, run.deployed) for run in runs if dataset.label_counts().any()]
    outcomes = [np.full(len(run.deployed), "", object) for run in runs]
    for outcome, counted in zip(outcomes, tallies, strict=False):
        outcome[counted.row] = np.where(counted.true, "correct", "false")
    places = {sample.id: n for n, sample in enumerate(dataset.samples)}
    slices = [run.deployed.slices(len(places)) for run in runs]
    images: list[Shown] = []
    for image in worse_images(dataset, sum_by_image(*runs), tallies):
        place = places[image.id]
        sample = dataset.samples[place]
        rows = [np.arange(own[place].start, own[place].stop) for own in slices]
        shown = Shown(image, sample.labels.xywh[~sample.labels.crowd], _sides(runs, rows, outcomes))
        paths = (pictures.find(run.images[place], sample, exif) for run in reversed(runs))
        if len(images) < most_pictures and (path := next(filter(None, paths), None)):
            shown = _with_thumbnail(shown, path, exif)
        images.append(shown)
    return WorseImages(images, min(most_pictures, len(images)))


def _with_thumbnail(shown: Shown, path: Path, exif: bool) -> Shown:
    small, scale = thumbnail(path, exif, _THUMBNAIL_ROOM)
    small.save(jpeg := io.BytesIO(), "JPEG", quality=55, optimize=True)
    return replace(shown, thumbnail=Thumbnail(jpeg.getvalue(), small.size), scale=scale)


def _sides(
    runs: tuple[RunData, RunData], rows: list[Ints], outcomes: list[Any]
) -> tuple[list[Box], list[Box]]:
    """List each run's boxes. `outcomes` say which are correct or false, where labels tell."""
    found = [run.deployed[own] for run, own in zip(runs, rows, strict=True)]
    old, new, _ = pair_up(*found)
    same = found[0].class_id[old] == found[1].class_id[new]
    paired = old[same].tolist(), new[same].tolist()
    names = runs[0].dataset.names

    def side(own: int) -> list[Box]:
        partners = dict(zip(paired[own], paired[1 - own], strict=True))
        boxes = []
        for n, outcome in enumerate(outcomes[own][rows[own]]):
            if n not in partners:
                change = ", ".join(filter(None, [outcome, "only here"]))
            else:
                differs = outcome != outcomes[1 - own][rows[1 - own][partners[n]]]
                change = (
                    f"{outcome or 'in a crowd'} here, but not in the other run" if differs else ""
                )
            one = found[own]
            boxes.append(Box(one.xywh[n], names[one.class_id[n]], float(one.score[n]), change))
        return boxes

    return side(0), side(1)
