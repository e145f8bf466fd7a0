"""What computes the COCO figures of one run."""

from abc import ABC, abstractmethod

import numpy as np

from trteval.boxes import Detections, Floats
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.coco.figures import CocoMetrics, summarise
from trteval.progress import Progress, silent


class Scorer(ABC):
    """Close it when done. Only `classes`, those that have labels, are scored."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.classes = dataset, np.flatnonzero(dataset.label_counts())
        self.labels, self.label_image = dataset.joined_labels()

    def feed(self, found: Detections) -> None:  # noqa: B027
        """Offer the next image's detections early, for a scorer that can start on them."""

    def finish(self, results: CocoResults, progress: Progress = silent) -> CocoMetrics:
        """`results` are those of all images, fed or not."""
        names = [self.dataset.categories[index].name for index in self.classes]
        return summarise(*self._tables(results, progress), names)

    def close(self) -> None:  # noqa: B027
        """Stop whatever is still running."""

    @abstractmethod
    def _tables(self, results: CocoResults, progress: Progress) -> tuple[Floats, Floats]:
        """Precision and recall, as `summarise` takes them."""
