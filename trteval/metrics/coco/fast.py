"""The COCO figures from trteval's own matcher, which the bootstrap of a verdict uses too."""

import numpy as np

from trteval.boxes import Floats
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.coco.figures import LANES, Scorer
from trteval.metrics.curves import RECALLS, as_steps
from trteval.metrics.matching import THRESHOLDS, TRUE, UNMATCHED, Matches, match
from trteval.progress import Progress, silent
from trteval.system.grouping import ranks_in_groups


class FastScorer(Scorer):
    def _tables(self, results: CocoResults, progress: Progress) -> tuple[Floats, Floats]:
        progress("Scoring", 0, 0)
        matches = match(self.dataset, results)
        tables = [_class_tables(matches, class_id) for class_id in self.classes.tolist()]
        precision, recall = zip(*tables, strict=True)
        return np.stack(precision, axis=2), np.stack(recall, axis=1)


def precision_at_iou_50(dataset: Dataset, results: CocoResults) -> Floats:
    """Compute the mean of the classes' precision at each of COCO's 101 recalls."""
    precision, _ = FastScorer(dataset)._tables(results, silent)
    return np.asarray(precision[0, :, :, 0].mean(1))


def _class_tables(matches: Matches, class_id: int) -> tuple[Floats, Floats]:
    """Compute one class's precision (IoU, recall, lane) and recall (IoU, lane).

    Both are -1 in a lane that has no label, as in pycocotools.
    """
    rows = slice(*matches.class_id.searchsorted([class_id, class_id + 1]))
    own_events = slice(*matches.events.searchsorted([rows.start, rows.stop]))
    events = matches.events[own_events] - rows.start
    rank = ranks_in_groups(matches.image[rows])
    labels = matches.label_fits[matches.label_class == class_id].sum(0)
    precision = np.full((len(THRESHOLDS), len(RECALLS), len(LANES)), -1.0)
    recall = np.full((len(THRESHOLDS), len(LANES)), -1.0)
    for lane, (size, cap) in enumerate(LANES):
        if not labels[size]:
            continue
        # A detection of this size is false unless it took a label, which only an event can do.
        counted = matches.fits[rows, size] & (rank < cap)
        outcome = matches.outcome[own_events, size].T
        not_false = counted[events] & (outcome != UNMATCHED)
        false_so_far = counted.cumsum()[events] - not_false.cumsum(1)
        for threshold, true in enumerate((outcome == TRUE) & (rank[events] < cap)):
            hits = np.arange(1, true.sum() + 1)
            at_hits = hits / (hits + false_so_far[threshold, true])
            precision[threshold, :, lane] = as_steps(hits / labels[size], at_hits)
            recall[threshold, lane] = len(hits) / labels[size]
    return precision, recall
