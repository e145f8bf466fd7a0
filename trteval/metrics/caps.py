"""Caps on the number of detections that leave room for all the labels, also in a dense scene."""

import math
from dataclasses import replace

import numpy as np

from trteval.data.dataset import Dataset
from trteval.settings.runtime import RunSettings
from trteval.system import input_limits

COCO_CAP = 100  # of one class in one image, which is all that pycocotools looks at


def ap_cap(dataset: Dataset) -> int:
    """Give the number of detections of a class in an image that the judged AP looks at."""
    labels, image = dataset.joined_labels()
    groups = image.astype(np.int64) * len(dataset.categories) + labels.class_id
    most = np.unique(groups, return_counts=True)[1].max(initial=0)
    return max(_room_for(int(most)), COCO_CAP)


def with_room_for_labels(settings: RunSettings, dataset: Dataset) -> RunSettings:
    """Raise the default --max-det to fit the labels. A subset gets the whole dataset's."""
    thresholds = settings.thresholds
    if "--max-det" in thresholds.given:
        return settings
    groups = (dataset.samples, *dataset.left_out.values())
    most = max(len(sample.labels) for samples in groups for sample in samples)
    scored = replace(thresholds.scored, max_det=max(_room_for(most), thresholds.scored.max_det))
    return replace(settings, thresholds=replace(thresholds, scored=scored))


def _room_for(labels: int) -> int:
    """Allow a false detection for each label, and round up to hundreds."""
    return min(math.ceil(2 * labels / 100) * 100, input_limits.DETECTIONS.most)


def cap_words(cap: int) -> str:
    """Say what follows "COCO AP" where its cap is not the usual one."""
    return "" if cap == COCO_CAP else f" (of up to {cap:,} detections of a class in an image)"
