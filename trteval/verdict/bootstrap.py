"""A seeded, paired bootstrap over images: the weights, and the interval that they give."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.data.frames import groups_in_time
from trteval.data.images.video import frame_number
from trteval.data.paths import posix
from trteval.errors import InputError
from trteval.settings.verdict import Resampling


def too_few(resampling: Resampling, units: int) -> str:
    """Why so few images or groups give no valid interval, or nothing if they do.

    All n of them fall on one side of the true value once in 2^n times, which must be rarer than
    the interval's tail.
    """
    fewest = math.ceil(1 - math.log2(1 - resampling.confidence))
    if not resampling.confidence or units >= fewest:
        return ""
    return (
        f"An interval needs {fewest} {resampling.units}, and there are only {units}. Add more, or "
        "let the measured value decide with --confidence 0."
    )


def image_groups(files: Sequence[str], group_by: str | None) -> Ints:
    """The number of each image's group. `group_by` is "folder" or a pattern; a video needs none."""
    if not group_by:
        return np.arange(len(files)) if (stretches := groups_in_time(files)) is None else stretches
    names = [_group_of(file.replace("\\", "/"), group_by) for file in files]
    if len(set(names)) < 2:
        raise InputError(
            f"--group-by puts every image in the group {names[0]!r}, which leaves nothing to "
            "resample. Use a pattern that tells the videos or scenes apart."
        )
    return np.unique(names, return_inverse=True)[1]


def for_images(resampling: Resampling, dataset: Dataset) -> Resampling:
    """With the right word for what is resampled."""
    is_video = frame_number(posix(dataset.samples[0].file)) is not None
    return replace(resampling, in_time=is_video and not resampling.group_by)


def draw_weights(resampling: Resampling, groups: Ints) -> Ints:
    """How often each image is drawn, in each row. The first row is the set as it is."""
    count, random = int(groups.max()) + 1, np.random.default_rng(resampling.seed)
    rows = 1 + (resampling.resamples if resampling.confidence else 0)
    weights = np.ones((rows, len(groups)), np.uint8)
    for row in weights[1:]:
        row[:] = np.bincount(random.integers(count, size=count), minlength=count)[groups]
    return weights


def _group_of(file: str, group_by: str) -> str:
    if group_by == "folder":
        return str(PurePosixPath(file).parent)
    if not (found := re.search(group_by, file)):
        raise InputError(f"--group-by does not match the image {file!r}.")
    return found[1 if found.lastindex else 0] or ""


@dataclass(frozen=True)
class Estimate:
    """A measured `value` and its interval. At a confidence of 0, all three are the same."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Change(Estimate):
    """Candidate minus reference. Only a difference gets an interval: AP itself is biased.

    `reference` and `candidate` are of the untouched images, and the change is of all the views.
    """

    reference: float
    candidate: float


def estimate(values: Floats, confidence: float) -> Estimate | None:
    """From a figure under each row of the weights. None if it is undefined."""
    value, drawn = float(values[0]), values[1:][np.isfinite(values[1:])]
    if not np.isfinite(value) or (confidence and not len(drawn)):
        return None
    tails = [(1 - confidence) / 2, (1 + confidence) / 2]
    return Estimate(value, *(np.quantile(drawn, tails).tolist() if confidence else [value] * 2))


def change(
    pooled: Sequence[Floats], confidence: float, untouched: Sequence[Floats] = ()
) -> Change | None:
    """From the reference's figure and the candidate's, under each row of the weights."""
    found, sides = estimate(pooled[1] - pooled[0], confidence), untouched or pooled
    reference, candidate = (float(side[0]) for side in sides)
    if found is None or math.isnan(reference + candidate):
        return None
    return Change(found.value, found.low, found.high, reference, candidate)


def total(weights: Ints, values: Floats | Ints) -> Floats:
    """The sum over the images, under each row of the weights."""
    used = np.flatnonzero(values)
    return np.asarray(np.einsum("ri,i->r", weights.take(used, 1), values[used].astype(float)))


def share(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def ratio(weights: Ints, above: Floats | Ints, below: Floats | Ints) -> Floats:
    """Of two sums over the images, under each row of the weights."""
    return share(total(weights, above), total(weights, below))
