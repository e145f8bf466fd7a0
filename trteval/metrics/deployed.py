"""Precision and recall as the application will see them: at its own confidence and NMS."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trteval.boxes import Ints
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.matching import IGNORED, TRUE, match


@dataclass(frozen=True)
class DeployedMetrics:
    """Over all classes together, at IoU 0.5. Without a detection there is no precision."""

    precision: float | None
    recall: float


class Tally(NamedTuple):
    """Counts for each image. `found` leaves out the detections in crowd regions."""

    true: Ints
    found: Ints
    labels: Ints

    def metrics(self) -> DeployedMetrics:
        true, found, labels = (int(counts.sum()) for counts in self)
        return DeployedMetrics(true / found if found else None, true / labels)


def tally(dataset: Dataset, deployed: CocoResults) -> Tally:
    matches = match(dataset, deployed, cap=None)
    image, outcome = matches.image[matches.events], matches.outcome[:, 0, 0]

    def per_image(indices: Ints) -> Ints:
        return np.bincount(indices, minlength=len(dataset.samples))

    return Tally(
        per_image(image[outcome == TRUE]),
        per_image(matches.image) - per_image(image[outcome == IGNORED]),
        per_image(matches.label_image[matches.label_fits[:, 0]]),
    )
