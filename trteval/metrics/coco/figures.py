"""The COCO figures, and the interface of the scorers that compute them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trteval.boxes import Detections, Floats
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.progress import Progress, silent
from trteval.system.results import ClassRows, PerClass, Result

# A lane is a size range with a cap on detections. The figures need six of pycocotools' twelve.
AREAS = ("all", "small", "medium", "large")
LANES = (*((area, 100) for area in range(len(AREAS))), (0, 1), (0, 10))
_ALL, _SMALL, _MEDIUM, _LARGE, _BEST_1, _BEST_10 = range(len(LANES))
_IOU_50, _IOU_75 = 0, 5


@dataclass(frozen=True)
class CocoClass:
    name: str
    ap: float | None
    ap50: float | None


@dataclass(frozen=True, repr=False)
class CocoMetrics(Result):
    """A figure is None where there is no label of its size."""

    ap: float | None
    ap50: float | None
    ap75: float | None
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    ar1: float | None
    ar10: float | None
    ar100: float | None
    ar_small: float | None
    ar_medium: float | None
    ar_large: float | None
    per_class: PerClass[CocoClass]


def summarise(precision: Floats, recall: Floats, names: list[str]) -> CocoMetrics:
    """From tables of (IoU, recall, class, lane) and (IoU, class, lane)."""
    overall = precision[..., _ALL]
    return CocoMetrics(
        ap=_mean(overall),
        ap50=_mean(overall[_IOU_50]),
        ap75=_mean(overall[_IOU_75]),
        ap_small=_mean(precision[..., _SMALL]),
        ap_medium=_mean(precision[..., _MEDIUM]),
        ap_large=_mean(precision[..., _LARGE]),
        ar1=_mean(recall[..., _BEST_1]),
        ar10=_mean(recall[..., _BEST_10]),
        ar100=_mean(recall[..., _ALL]),
        ar_small=_mean(recall[..., _SMALL]),
        ar_medium=_mean(recall[..., _MEDIUM]),
        ar_large=_mean(recall[..., _LARGE]),
        per_class=ClassRows(
            CocoClass(name, _mean(overall[..., row]), _mean(overall[_IOU_50, :, row]))
            for row, name in enumerate(names)
        ),
    )


def _mean(values: Floats) -> float | None:
    defined = values[values > -1]  # pycocotools marks what is undefined with -1
    return float(defined.mean()) if defined.size else None


class Scorer(ABC):
    """Close it when done. Only `classes`, those that have labels, are scored."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.classes = dataset, np.flatnonzero(dataset.label_counts())
        self.labels, self.label_image = dataset.joined_labels()

    def expect(self, detections: int) -> None:  # noqa: B027
        """Say so now, if about that many detections will take this scorer long."""

    def feed(self, found: Sequence[Detections]) -> None:  # noqa: B027
        """Offer the next images' detections early, for a scorer that can start on them."""

    def finish(self, results: CocoResults, progress: Progress = silent) -> CocoMetrics:
        """`results` are those of all images, fed or not."""
        names = [self.dataset.categories[index].name for index in self.classes]
        return summarise(*self._tables(results, progress), names)

    def close(self) -> None:  # noqa: B027
        """Stop whatever is still running."""

    @abstractmethod
    def _tables(self, results: CocoResults, progress: Progress) -> tuple[Floats, Floats]:
        """Precision and recall, as `summarise` takes them."""
