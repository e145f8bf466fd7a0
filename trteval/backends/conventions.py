"""When a model finds little, or its input is a guess, try the usual input conventions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trteval.backends.base import Backend
from trteval.boxes import Detections, Floats, pairwise_iou
from trteval.data.classes import ClassMap
from trteval.data.images.input_format import IMAGENET, STANDARD, InputFormat
from trteval.data.images.views import UNTOUCHED
from trteval.errors import InputError
from trteval.model.detector import DETR, Detector
from trteval.progress import Progress
from trteval.settings.data import Preprocessing
from trteval.settings.option import values_of
from trteval.system.text import count

IMAGES = 16
_LEAST_IMAGES = 8  # with fewer, a wrong channel order often does as well as the right one
_CONFIDENT = 0.25
_SAME_OBJECT_IOU = 0.5
_PLAUSIBLE_COUNT = (0.2, 50)  # of confident detections in the mean image
# Bounds on `_fit`, which is about 0.4 for a small detector that works.
_ALMOST_NOTHING, _WORKS = 0.08, 0.15
# Times the model's present fit. With this many labels, less is enough to be sure.
_CLEARLY_BETTER, _SURELY_BETTER, _MANY_LABELS = 3, 1.35, 40
_BETTER = 1.15  # a smaller difference between two inputs can be chance
_VALUES = (
    STANDARD,
    InputFormat(maximum=255),
    IMAGENET,
    InputFormat(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
    InputFormat(maximum=255, mean=(123.675, 116.28, 103.53)),
)


@dataclass(frozen=True)
class Sample:
    """A few images. With labels, `boxes` has each one's, and `classes` picks the detections."""

    paths: Sequence[Path]
    how: Preprocessing
    boxes: Sequence[Floats] | None = None
    classes: ClassMap | None = None


def finds_almost_nothing(found: Sequence[Detections], boxes: Sequence[Floats] | None) -> bool:
    """Without labels, a flood of detections counts too."""
    confident = [one[one.score > _CONFIDENT] for one in found]
    if boxes is not None:
        return _fit(confident, boxes) < _ALMOST_NOTHING
    return not _PLAUSIBLE_COUNT[0] <= np.mean(list(map(len, confident))) <= _PLAUSIBLE_COUNT[1]


def is_a_guess(detector: Detector, how: Preprocessing) -> bool:
    """DETRs' exports differ in their mean, and a graph's own steps can be misread."""
    is_open = detector.family == DETR or bool(detector.input_format.evidence)
    return is_open and not (how.channels or how.input_max or how.mean or how.std)


def works_on(backend: Backend, sample: Sample) -> bool:
    return _fit_on(backend, sample) >= _ALMOST_NOTHING


def _fit_on(backend: Backend, sample: Sample) -> float:
    """Without labels, a real object is found in the mirror image too, and not in the next image."""
    found = _detections(backend, sample)
    if sample.boxes:
        return _fit(found, sample.boxes)
    boxes = [one.xyxy for one in _detections(backend, sample, mirrored=True)]
    return _fit(found, boxes) - _fit(found, [*boxes[1:], *boxes[:1]])


def _detections(backend: Backend, sample: Sample, mirrored: bool = False) -> list[Detections]:
    """Give each image's confident detections. Those of a `mirrored` image are mirrored back."""
    found = []
    with closing(backend.batches(sample.paths, 2, sample.how.exif, UNTOUCHED, None)) as batches:
        for batch in batches:
            pixels = np.ascontiguousarray(batch.pixels[:, :, :: -1 if mirrored else 1])
            backend.submit(pixels, len(batch.images))
            for image, (kept, _) in zip(batch.images, backend.collect().kept[-1], strict=True):
                xyxy = kept.xyxy.copy()
                if mirrored:
                    xyxy[:, ::2] = pixels.shape[2] - xyxy[:, 2::-2]
                native = replace(kept, xyxy=image.letterbox.to_native(xyxy))
                found.append(native[native.score > _CONFIDENT])
    return sample.classes.apply(found) if sample.classes else found


def refuse_wrong_input(
    detector: Detector,
    open_with: Callable[[Preprocessing], Backend],
    sample: Sample,
    progress: Progress,
) -> None:
    """Raise InputError, with the options to give, if another convention clearly works."""
    if len(sample.paths) < _LEAST_IMAGES:
        return

    def fit_with(wanted: InputFormat) -> float:
        with closing(open_with(wanted.as_given(sample.how))) as backend:
            return _fit_on(backend, sample)

    present = replace(detector.input_format, evidence="")
    conventions = list(dict.fromkeys([present, *_conventions(detector)]))
    is_sure = sum(map(len, sample.boxes or ())) >= _MANY_LABELS and is_a_guess(detector, sample.how)
    margin = _SURELY_BETTER if is_sure else _CLEARLY_BETTER
    # A model that finds a good deal can only have the wrong mean, so those few go first.
    other_means = [x for x in conventions if x.unnormalised() == present.unnormalised()]
    fits: dict[InputFormat, float] = {}
    for done, wanted in enumerate(dict.fromkeys([*other_means, *conventions])):
        if (
            done == len(other_means)
            and _ALMOST_NOTHING <= fits[present] > max(fits.values()) / margin
        ):
            return
        progress("Trying other inputs", done, len(conventions))
        fits[wanted] = fit_with(wanted)
    if (most := max(fits.values())) < max(_WORKS, margin * fits[present]):
        return
    close = [one for one in fits if fits[one] * _BETTER >= most]
    best = max(close, key=lambda one: (not one.is_normalised, fits[one]))
    rivals = "; ".join(str(one) for one in close if one != best)
    doubt = rivals and f"Check that against its training, since these do about as well: {rivals}. "
    other = replace(best, resize=STANDARD.resize if best.resize == "stretch" else "stretch")
    if fit_with(other) > _BETTER * fits[best]:
        best = other
    given = {option.flag for option, value in values_of(sample.how) if value}
    needed = given.union(best.options(present))
    options = " ".join(f"{flag} {value}" for flag, value in best.flags().items() if flag in needed)
    amount = "almost nothing" if fits[present] < _WORKS else "much less"
    raise InputError(
        f"{detector.path}: it finds {amount} when it is fed {present}, but on "
        f"{count(len(sample.paths), 'image')} it works with {best}. {doubt}"
        f"Run it again with: {options}"
    )


def _conventions(detector: Detector) -> Iterator[InputFormat]:
    values = _VALUES[1:2] if detector.input_type == "uint8" else _VALUES
    for wanted, is_bgr in itertools.product(values, (False, True)):
        if is_bgr:
            wanted = replace(wanted, channels="bgr", mean=wanted.mean[::-1], std=wanted.std[::-1])
        yield replace(wanted, resize=detector.input_format.resize)


def _fit(found: Sequence[Detections], boxes: Sequence[Floats]) -> float:
    """Give an F1 from 0 to 1, in which a detection counts by its score and its class is ignored."""
    met = 0.0
    for one, wanted in zip(found, boxes, strict=True):
        scores = (pairwise_iou(wanted, one.xyxy) >= _SAME_OBJECT_IOU) * one.score
        met += min(scores.max(1, initial=0).sum(), scores.max(0, initial=0).sum())
    objects = max(sum(map(len, boxes)), len(boxes) / 2)
    return float(2 * met / (objects + sum(one.score.sum() for one in found)))
