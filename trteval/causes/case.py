"""Two runs' detections as evidence, and what a search in them finds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trteval.boxes import Bools, Floats, Ints, close_pairs
from trteval.data.dataset import Dataset
from trteval.data.images.letterbox import Size
from trteval.data.predictions.results import CocoResults
from trteval.run.folder import filter_deployed
from trteval.settings.nms import DEPLOYED, OperatingPoint
from trteval.system.grouping import best_in_groups

_FEWEST_OBJECTS = 50  # the confidence is lowered until the reference has so many
_STANDARD_ERRORS = 4
INPUT_MISTAKES = ("channel-order", "normalisation", "resize")  # as causes are named


@dataclass(frozen=True)
class Cause:
    """`recovered` is the COCO AP that undoing it gains, or None without labels.

    `values` are the figures in the `evidence`, by name.
    """

    name: str
    evidence: str
    fix: str
    recovered: float | None = None
    values: dict[str, float] = field(default_factory=dict)


class Finding(NamedTuple):
    """`undo` gives the candidate's detections as they would be without the cause."""

    cause: Cause
    undo: Callable[[CocoResults], CocoResults]


@dataclass(frozen=True, eq=False)
class Case:
    """`canvas` is the model's input, and `nms_iou` the reference's, or 0 if that is unknown.

    `was_clipped` marks the candidate's rows that lay at an edge before they were moved back.
    """

    dataset: Dataset
    reference: CocoResults
    candidate: CocoResults
    canvas: Size
    nms_iou: float = 0
    was_clipped: Bools | bool = False

    @cached_property
    def sizes(self) -> Floats:
        return np.array([sample.size for sample in self.dataset.samples], float)

    @cached_property
    def confident(self) -> CocoResults:
        """What the reference is sure of, with one box and one class for each object."""
        scores = np.sort(self.reference.score)[-_FEWEST_OBJECTS:]
        point = OperatingPoint(scores.min(initial=DEPLOYED.conf) * 0.999, DEPLOYED.iou)
        return filter_deployed(self.reference, DEPLOYED, point, self.dataset.names)

    @cached_property
    def objects(self) -> CocoResults:
        """The `confident` ones, but on no image more than the candidate has detections."""
        return self.confident.best_of_each_image(self.count(self.candidate))

    def count(self, rows: CocoResults) -> Ints:
        return np.bincount(rows.image, minlength=len(self.sizes))

    def at_the_edge(self, xyxy: Floats, image: Ints) -> Bools:
        """Each coordinate that may have been clipped."""
        return np.asarray((xyxy == 0) | (abs(xyxy - np.tile(self.sizes[image], 2)) < 0.01))


def strongest_partners(
    ours: CocoResults, theirs: CocoResults, least_iou: float, same_class: bool
) -> tuple[Ints, Ints, Floats]:
    """The rows of `ours` that have any, each one's partner of the highest score, and their IoU."""
    groups = [
        one.image.astype(np.int64) << 32 | one.class_id * same_class for one in (ours, theirs)
    ]
    row, other, iou = close_pairs(ours.xyxy, theirs.xyxy, (groups[0], groups[1]), least_iou)
    best = best_in_groups(row, theirs.score[other])
    return row[best], other[best], iou[best]


def is_beyond_chance(values: Floats, image: Ints) -> bool:
    """Whether their mean differs from 0. The values of one image are not independent."""
    sums = np.bincount(image, values)[np.unique(image)]
    return len(sums) > 2 and abs(sums.mean()) * len(sums) ** 0.5 > _STANDARD_ERRORS * sums.std()
