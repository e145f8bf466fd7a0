"""One run's figures for each folder of its images, or for each value of a field."""

from dataclasses import dataclass

from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.data.slices import split_by
from trteval.metrics.deployed import DeployedFigures, tally
from trteval.metrics.weighted import coco_ap


@dataclass(frozen=True, kw_only=True)
class SliceMetrics(DeployedFigures):
    """COCO AP, and the other figures as deployed."""

    name: str
    images: int
    ap: float | None


def slice_metrics(
    key: str, dataset: Dataset, results: CocoResults, deployed: CocoResults
) -> list[SliceMetrics]:
    found = []
    for name, rows in split_by(key, dataset):
        part = dataset.of_images(rows)
        figures = tally(part, deployed.of_images(rows)).count().figures()
        ap = coco_ap(part, results.of_images(rows)) if figures["labels"] else None
        found.append(SliceMetrics(name=name, images=len(rows), ap=ap, **figures))
    return found
