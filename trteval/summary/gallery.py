"""What changed on each image that got worse: both runs' deployed detections, and the labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Labels
from trteval.metrics.deployed import tally
from trteval.run.folder import RunData
from trteval.run.pictures import Pictures
from trteval.verdict.agreement import pair_up, sum_by_image
from trteval.verdict.pair import RunPair
from trteval.verdict.worse_images import WorseImage, worse_images


class Box(NamedTuple):
    """`change` says how it differs from the other run, and is empty if it does not."""

    xywh: Floats
    name: str
    score: float
    change: str


@dataclass(frozen=True)
class Shown:
    """`sides` are the reference's boxes and the candidate's. `path` is None without a picture."""

    image: WorseImage
    path: Path | None
    labels: Labels
    sides: tuple[list[Box], list[Box]]


@dataclass(frozen=True)
class Gallery:
    """Every image, the worst first. The pictures of the first `sought` were looked for."""

    images: list[Shown]
    sought: int

    @property
    def missing(self) -> int:
        return sum(not one.path for one in self.images[: self.sought])


def gallery(pair: RunPair, pictures: Pictures, most_pictures: int) -> Gallery:
    runs, exif = pair.untouched, pair.runs[1].record.settings.exif
    dataset = runs[0].dataset
    tallies = [tally(dataset, run.deployed) for run in runs if dataset.label_counts().any()]
    outcomes = [np.full(len(run.deployed), "", object) for run in runs]
    for outcome, counted in zip(outcomes, tallies, strict=False):
        outcome[counted.row] = np.where(counted.true, "correct", "false")
    places = {sample.id: n for n, sample in enumerate(dataset.samples)}
    images: list[Shown] = []
    slices = [run.deployed.slices(len(places)) for run in runs]
    for image in worse_images(dataset, sum_by_image(*runs), tallies):
        sample = dataset.samples[n := places[image.id]]
        found = (pictures.find(run.images[n], sample, exif) for run in runs[::-1])
        path = next(filter(None, found), None) if len(images) < most_pictures else None
        rows = [np.arange(own[n].start, own[n].stop) for own in slices]
        images.append(Shown(image, path, sample.labels, _sides(runs, rows, outcomes)))
    return Gallery(images, min(most_pictures, len(images)))


def _sides(
    runs: tuple[RunData, RunData], rows: list[Ints], outcomes: list[Any]
) -> tuple[list[Box], list[Box]]:
    """`outcomes` say of each detection whether it is correct or false, where labels tell."""
    found = [run.deployed[own] for run, own in zip(runs, rows, strict=True)]
    old, new, _ = pair_up(*found)
    same = found[0].class_id[old] == found[1].class_id[new]
    paired, names = (old[same].tolist(), new[same].tolist()), runs[0].dataset.names

    def side(own: int) -> list[Box]:
        partners, boxes = dict(zip(paired[own], paired[1 - own], strict=True)), []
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
