"""The same figures from ultrafast-pycocotools."""

import contextlib
import io

import numpy as np

from trteval.boxes import ROWS_IN_CACHE, Floats, Ints
from trteval.data.predictions.results import CocoResults
from trteval.metrics.coco.figures import LANES, Scorer
from trteval.progress import Progress
from trteval.system.grouping import run_starts

_DETECTIONS_AT_ONCE = 1 << 21  # classes do not affect each other, so memory can be bounded
_TABLE = 2000  # detections take as much memory as a class's table of precisions


class FastScorer(Scorer):
    def _tables(self, results: CocoResults, progress: Progress) -> tuple[Floats, Floats]:
        counts = np.bincount(results.class_id, minlength=len(self.dataset.categories))
        starts = run_starts((counts[self.classes] + _TABLE).cumsum() // _DETECTIONS_AT_ONCE)
        tables = []
        for done, classes in enumerate(np.split(self.classes, starts[1:])):
            progress("Scoring", done, len(starts))
            tables.append(self._score(results, classes))
        precision, recall = zip(*tables, strict=True)
        return np.concatenate(precision, axis=2), np.concatenate(recall, axis=1)

    def _score(self, results: CocoResults, classes: Ints) -> tuple[Floats, Floats]:
        from ultrafast_pycocotools import COCO, COCOeval  # some platforms have no wheel

        own = np.isin(self.labels.class_id, classes)
        labels, image = self.labels[own], self.label_image[own]
        columns = (image, labels.class_id, labels.xywh, labels.area, labels.crowd * 1)
        rows = enumerate(zip(*(one.tolist() for one in columns), strict=True), 1)
        content = {
            "images": [{"id": index} for index in range(len(self.dataset.samples))],
            "categories": [{"id": index} for index in classes.tolist()],
            "annotations": [
                {"id": n, "image_id": i, "category_id": c, "bbox": b, "area": a, "iscrowd": crowd}
                for n, (i, c, b, a, crowd) in rows
            ],
        }
        with contextlib.redirect_stdout(io.StringIO()):  # it prints every step
            truth = COCO(content)
            found = truth.loadRes(_as_table(results, classes))
            evaluation = COCOeval(truth, found, "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
        areas = [area for area, _ in LANES]
        caps = [evaluation.params.maxDets.index(cap) for _, cap in LANES]
        precision, recall = (evaluation.eval[key] for key in ("precision", "recall"))
        return precision[..., areas, caps], recall[..., areas, caps]


def _as_table(results: CocoResults, classes: Ints) -> Floats:
    rows = np.flatnonzero((classes[0] <= results.class_id) & (results.class_id <= classes[-1]))
    columns = (results.image, results.xywh, results.score, results.class_id)
    table = np.empty((len(rows), 7))
    for start in range(0, len(rows), ROWS_IN_CACHE):
        some = slice(start, start + ROWS_IN_CACHE)
        table[some] = np.column_stack([column.take(rows[some], 0) for column in columns])
    return table
