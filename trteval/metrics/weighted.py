"""COCO AP from matches, with each image counted as often as its weight says."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.caps import ap_cap
from trteval.metrics.matching import SIZES, Matches, match
from trteval.system.children import usable_cores

_AT_ONCE = 256  # weightings, whose sums then stay in a core's cache


def weighted_ap(matches: Matches, weights: Ints, size: str = "all") -> Floats:
    """(weightings, classes), from `weights` (weightings, images). NaN where no label is drawn."""
    from trteval.metrics.weighted_loops import class_ap  # late, since Numba takes a while to load

    lane, classes = list(SIZES).index(size), {}
    edges = matches.class_id.searchsorted(np.arange(matches.classes + 1))
    event_edges = matches.events.searchsorted(edges)
    wanted = matches.label_fits[:, lane]
    for class_id in np.unique(matches.label_class[wanted]).tolist():
        rows, within = (slice(*one[class_id : class_id + 2]) for one in (edges, event_edges))
        classes[class_id] = (
            matches.image[rows].astype(np.int32, copy=False),
            matches.fits[rows, lane].copy(),
            matches.events[within] - rows.start,
            matches.outcome[within, lane].copy(),
            matches.label_image[wanted & (matches.label_class == class_id)],
        )
    ap = np.full((len(weights), matches.classes), np.nan)

    def fill(start: int) -> None:
        columns = weights[start : start + _AT_ONCE].T.copy()
        for class_id, arrays in classes.items():
            ap[start : start + _AT_ONCE, class_id] = class_ap(*arrays, columns)

    with ThreadPoolExecutor(usable_cores(), "trteval-resample") as pool:
        list(pool.map(fill, range(0, len(weights), _AT_ONCE)))
    return ap


def coco_ap(dataset: Dataset, results: CocoResults) -> float:
    """Compute the AP that is judged: COCO's, with a cap on detections that fits the labels."""
    matches = match(dataset, results, ap_cap(dataset))
    once = np.ones((1, len(dataset.samples)), np.uint8)
    return float(class_mean(weighted_ap(matches, once))[0])


def class_mean(ap: Floats) -> Floats:
    """Over the last axis, without the classes that have no label. NaN if none has."""
    defined = np.isfinite(ap).sum(-1)
    return np.asarray(np.nansum(ap, -1) / np.where(defined, defined, np.nan))
