"""The same figures from ultrafast-pycocotools."""

import contextlib
import io

import numpy as np

from trteval.boxes import Floats
from trteval.data.predictions import CocoResults
from trteval.metrics.coco.figures import LANES
from trteval.metrics.coco.scorer import Scorer
from trteval.progress import Progress

MODULE = "ultrafast_pycocotools"


class FastScorer(Scorer):
    def _tables(self, results: CocoResults, progress: Progress) -> tuple[Floats, Floats]:
        from ultrafast_pycocotools import COCO, COCOeval  # some platforms have no wheel

        progress("Scoring", 0, 0)
        labels = self.labels
        columns = (self.label_image, labels.class_id, labels.xywh, labels.area, labels.crowd * 1)
        keys = ("id", "image_id", "category_id", "bbox", "area", "iscrowd")
        rows = zip(range(1, len(labels) + 1), *(one.tolist() for one in columns), strict=True)
        content = {
            "images": [{"id": index} for index in range(len(self.dataset.samples))],
            "categories": [{"id": index} for index in self.classes.tolist()],
            "annotations": [dict(zip(keys, row, strict=True)) for row in rows],
        }
        with contextlib.redirect_stdout(io.StringIO()):  # it narrates every step
            truth = COCO(content)
            found = truth.loadRes(
                np.column_stack([results.image, results.xywh, results.score, results.class_id])
            )
            evaluation = COCOeval(truth, found, "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
        areas = [area for area, _ in LANES]
        caps = [evaluation.params.maxDets.index(cap) for _, cap in LANES]
        precision, recall = (evaluation.eval[key] for key in ("precision", "recall"))
        return precision[..., areas, caps], recall[..., areas, caps]
