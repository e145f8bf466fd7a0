"""Frames of one video are alike, so they are resampled together."""

import math
from collections.abc import Sequence

import numpy as np

from trteval.boxes import Ints, best_partners
from trteval.data.dataset import Dataset
from trteval.data.images.video import frame_number
from trteval.data.paths import posix
from trteval.data.predictions.results import CocoResults

_SHORTEST, _STRETCHES = 30, 40  # frames in a group, and groups in all that is taken
_FEWEST_STILLS = 10
LIKE_FRAMES = (
    "The images look like frames of a video: each has nearly the objects of the one before. Frames "
    "are not independent, so an interval over them is too narrow. Give --group-by for the video or "
    "scene that each is from."
)


def groups_in_time(files: Sequence[str]) -> Ints | None:
    """Each frame's stretch of its video. None for still images."""
    if frame_number(posix(files[0])) is None:
        return None
    paths = list(map(posix, files))
    video = np.unique([str(path.parent) for path in paths], return_inverse=True)[1]
    number = np.array([frame_number(path) or 0 for path in paths])
    np.maximum.at(last := np.zeros(video.max() + 1, int), video, number)
    length = max(math.ceil((last + 1).sum() / _STRETCHES), _SHORTEST)
    return np.unique(video * (last.max() + 1) + number // length, return_inverse=True)[1]


def look_like_frames(dataset: Dataset, deployed: CocoResults) -> bool:
    """Whether objects stay in place from one still image to the next, more than by chance."""
    images, classes = len(dataset.samples), len(dataset.categories)
    if (
        min(images, len(deployed)) < _FEWEST_STILLS
        or frame_number(posix(dataset.samples[0].file)) is not None
    ):
        return False
    own = deployed.image.astype(np.int64) * classes + deployed.class_id
    near, far = (
        best_partners(
            deployed.xyxy, deployed.xyxy, ((own + step * classes) % (images * classes), own), 0.6
        )[1]
        for step in (1, images // 2)
    )
    return bool(np.mean(near > 0.6) - np.mean(far > 0.6) > 0.25 or np.mean(near > 0.9) > 0.5)
