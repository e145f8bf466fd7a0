"""pycocotools in worker processes, which match images while the model is still running."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeVar

import numpy as np

from trteval.boxes import Bools, Detections, Floats
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.coco import calls
from trteval.metrics.coco.figures import Scorer
from trteval.progress import Progress, log
from trteval.system.children import Children
from trteval.system.grouping import rows_of_groups

T = TypeVar("T")
_IMAGES_AT_ONCE = 32
_LONG_WAIT_S = 5
_DETECTION_S, _GROUP_S = 12e-6, 230e-6  # of a server's core; a group is an image's labelled class


class PycocotoolsScorer(Scorer):
    """A dataset of few images is scored in this process."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self._workers = Children.workers(-(-len(dataset.samples) // _IMAGES_AT_ONCE))
        self._fed: list[Detections] = []
        self._parts: list[Future[tuple[calls.Outcomes, Bools]]] = []
        self._has_said = False

    def expect(self, detections: int, share: float = 1) -> None:
        """Of the work, that `share` is still to do."""
        groups = self.label_image * len(self.dataset.categories) + self.labels.class_id
        seconds = share * (detections * _DETECTION_S + len(np.unique(groups)) * _GROUP_S)
        if seconds > _LONG_WAIT_S * max(self._workers.count, 1) and not self._has_said:
            self._has_said = True
            log.info(
                "pycocotools will be slow on these %s images. --coco-eval fast gives the same "
                "figures in a fraction of the time.",
                f"{len(self.dataset.samples):,}",
            )

    def feed(self, found: Sequence[Detections]) -> None:
        self._fed += found
        while len(self._fed) >= _IMAGES_AT_ONCE:
            part = CocoResults.rounded(self._fed[:_IMAGES_AT_ONCE])
            self._match_next(replace(part, image=part.image + len(self._parts) * _IMAGES_AT_ONCE))
            del self._fed[:_IMAGES_AT_ONCE]

    def close(self) -> None:
        self._workers.close()

    def _tables(self, results: CocoResults, progress: Progress) -> tuple[Floats, Floats]:
        parts = results.slices(len(self.dataset.samples), _IMAGES_AT_ONCE)
        self.expect(len(results), 1 - sum(part.done() for part in self._parts) / len(parts))
        for rows in parts[len(self._parts) :]:
            self._match_next(results[rows])
        judged, ignored = zip(*self._gather(self._parts, "Matching", progress), strict=True)
        columns = [np.concatenate(column) for column in zip(*judged, strict=True)]
        label_ignored, tables = np.concatenate(ignored), []
        of_class = rows_of_groups(results.class_id, len(self.dataset.categories))
        for class_id in self.classes:
            members = of_class[class_id]
            own = calls.Outcomes(*(column[members] for column in columns))
            labels = label_ignored[self.labels.class_id == class_id]
            tables.append(
                self._workers.submit(calls.accumulate, results.score[members], own, labels)
            )
        precision, recall = zip(*self._gather(tables, "Accumulating", progress), strict=True)
        return np.concatenate(precision, axis=2), np.concatenate(recall, axis=1)

    def _match_next(self, part: CocoResults) -> None:
        first, classes = len(self._parts) * _IMAGES_AT_ONCE, len(self.dataset.categories)
        rows = slice(*self.label_image.searchsorted([first, first + _IMAGES_AT_ONCE]))
        labels, image = self.labels[rows], self.label_image[rows]
        truth = calls.Truth(
            image * classes + labels.class_id, labels.xywh, labels.area, labels.crowd
        )
        groups = part.image.astype(np.int64) * classes + part.class_id
        found = calls.Found(groups, part.xywh, part.score)
        self._parts.append(self._workers.submit(calls.evaluate, found, truth))

    def _gather(self, futures: list[Future[T]], task: str, progress: Progress) -> Iterator[T]:
        for done, future in enumerate(futures):
            progress(f"{task} with pycocotools", done, len(futures))
            yield self._workers.result(future)
