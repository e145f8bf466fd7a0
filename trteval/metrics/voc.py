"""Pascal VOC's mAP at one IoU threshold: the whole area (`voc`), or 11 points of it (`voc07`)."""

from dataclasses import dataclass

import numpy as np

from trteval.boxes import Bools, Detections, best_partners
from trteval.data.dataset import Dataset, Labels
from trteval.data.predictions.results import CocoResults
from trteval.metrics.curves import falling
from trteval.system.results import ClassRows, PerClass, Result

_INCLUSIVE = np.array([0, 0, 1, 1])  # VOC counts the pixels at both ends of a side


@dataclass(frozen=True)
class VocClass:
    name: str
    labels: int
    ap: float


@dataclass(frozen=True, repr=False)
class VocMetrics(Result):
    """`map` is the mean over the classes that have a label which is not difficult."""

    map: float
    iou: float
    per_class: PerClass[VocClass]


def voc_metrics(dataset: Dataset, results: CocoResults, iou: float) -> dict[str, VocMetrics]:
    """Both protocols, by name."""
    pairs = zip(results.per_image(len(dataset.samples)), dataset.samples, strict=True)
    true, ignored = np.concatenate([_match(found, s.labels, iou) for found, s in pairs], axis=1)
    order = results.by_score()
    order = order[~ignored[order]]
    true, class_id = true[order], results.class_id[order]

    everything, _ = dataset.joined_labels()
    counts = np.bincount(everything.class_id[~(everything.crowd | everything.difficult)])
    rows: dict[str, list[VocClass]] = {"voc": [], "voc07": []}
    for wanted in np.flatnonzero(counts).tolist():
        name, labels = dataset.categories[wanted].name, int(counts[wanted])
        ranks = np.flatnonzero(true[class_id == wanted]) + 1
        # The best precision with at least 1, 2... labels found, and none for the labels missed.
        best = np.zeros(labels)
        best[: len(ranks)] = falling(np.arange(1, len(ranks) + 1) / ranks)
        needed = np.maximum(-(-np.arange(11) * labels // 10), 1)
        rows["voc"].append(VocClass(name, labels, float(best.mean())))
        rows["voc07"].append(VocClass(name, labels, float(best[needed - 1].mean())))
    return {
        protocol: VocMetrics(sum(row.ap for row in found) / len(found), iou, ClassRows(found))
        for protocol, found in rows.items()
        if found
    }


def _match(found: Detections, labels: Labels, threshold: float) -> Bools:
    """Two rows: which detections are true, and which lie on a difficult label."""
    outcome = np.zeros((2, len(found)), bool)
    labels = labels[labels.difficult | ~labels.crowd]
    classes = (found.class_id, labels.class_id)
    label, iou = best_partners(
        found.xyxy + _INCLUSIVE, labels.xyxy + _INCLUSIVE, classes, threshold
    )
    near = np.argsort(-found.score, kind="stable")
    near = near[iou[near] >= threshold]
    outcome[0, near[np.unique(label[near], return_index=True)[1]]] = True
    outcome[1, near] = labels.difficult[label[near]]
    return outcome
