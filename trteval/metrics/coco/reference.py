"""pycocotools in worker processes, which match images while the model is still running."""

from collections.abc import Iterator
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

T = TypeVar("T")
_IMAGES_AT_ONCE = 32
_LONG_WAIT = 300_000  # detections for each process: about five seconds


class PycocotoolsScorer(Scorer):
    """A dataset of few images is scored in this process."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self._workers = Children.workers(-(-len(dataset.samples) // _IMAGES_AT_ONCE))
        self._fed: list[Detections] = []
        self._parts: list[Future[tuple[calls.Outcomes, Bools]]] = []

    def feed(self, found: Detections) -> None:
        self._fed.append(found)
        if len(self._fed) == _IMAGES_AT_ONCE:
            part, first = CocoResults.rounded(self._fed), len(self._parts) * _IMAGES_AT_ONCE
            self._match_next(replace(part, image=part.image + first))
            self._fed = []

    def close(self) -> None:
        self._workers.close()

    def _tables(self, results: CocoResults, progress: Progress) -> tuple[Floats, Floats]:
        parts = results.slices(len(self.dataset.samples), _IMAGES_AT_ONCE)
        for rows in parts[len(self._parts) :]:
            self._match_next(results[rows])
        pairs = zip(parts, self._parts, strict=True)
        waiting = sum(rows.stop - rows.start for rows, part in pairs if not part.done())
        if waiting > _LONG_WAIT * max(self._workers.count, 1):
            log.info(
                "pycocotools has %s detections to match, which takes a while. --coco-eval fast "
                "gives the same figures in a fraction of the time.",
                f"{waiting:,}",
            )
        judged, ignored = zip(*self._gather(self._parts, "Matching", progress), strict=True)
        columns = [np.concatenate(column) for column in zip(*judged, strict=True)]
        label_ignored, tables = np.concatenate(ignored), []
        for class_id in self.classes:
            members = np.flatnonzero(results.class_id == class_id)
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
