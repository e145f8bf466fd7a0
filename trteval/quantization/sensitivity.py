"""What rounding and clipping each convolution's input does to the detections, from gradients.

One backward pass an image gives the harm of every convolution at every limit, to first order.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trteval.boxes import Floats
from trteval.progress import Progress, log
from trteval.quantization.float_model import FloatModel
from trteval.quantization.gradient import Backward
from trteval.quantization.harm import Reference
from trteval.quantization.int8 import LEVELS
from trteval.quantization.rescale import Samples, rescalable

FACTORS = np.geomspace(0.42, 1.7, 29)  # the limits that are tried, as multiples of the first guess
# SiLU piles values up at its minimum and below zero, so their exact distance to a level matters.
_BIN = 1 / 512
_SMALL = np.arange(-160, 160) * _BIN
# Errors there are alike from pixel to pixel, and add up. Fitting the weights leaves this share.
_SYSTEMATIC = 0.25
# Other images reach higher than those seen. Clipping is thus judged this much below a limit, and
# then counts for less.
_HEADROOM, _CLIPPING_WEIGHT = 1.15, 0.5
# Where two anchors compete for an object, a gradient can be far steeper than any real change. So
# an image's harm for each unit of score counts at most this many times the median image's.
_STEEPEST = 3


@dataclass
class Sensitivity:
    """Of one convolution's input, whose first guess at a limit is `guess`.

    Each list has an entry for each image. `rounding` is the harm of independent errors of variance
    1, and `small` the part of it in each bin of _SMALL. `drifts` has those bins' summed gradients,
    and `clipping` the root of the harm of clipping at each of FACTORS.
    """

    guess: float
    rounding: list[float] = field(default_factory=list)
    small: list[Floats] = field(default_factory=list)
    drifts: list[Floats] = field(default_factory=list)
    clipping: list[Floats] = field(default_factory=list)

    def add(self, values: Floats, gradient: Floats) -> None:
        values, gradient, limits = values.ravel(), gradient.ravel(), FACTORS * self.guess
        self.rounding.append(float((squares := np.square(gradient)).sum()))
        bins = (values - float(_SMALL[0])) / _BIN + 1.5  # the outer two are for the rest
        bins = np.clip(bins, 0, len(_SMALL) + 1, out=bins).astype(np.intp)
        self.small.append(np.bincount(bins, squares, len(_SMALL) + 2)[1:-1].astype(float))
        self.drifts.append(np.bincount(bins, gradient, len(_SMALL) + 2)[1:-1].astype(float))
        high = np.flatnonzero(np.abs(values) > limits[0])
        sizes, slopes = np.abs(values[high]), gradient[high] * np.sign(values[high])
        above = len(limits) - limits.searchsorted(sizes)
        sums = [
            np.bincount(above, w, len(limits) + 1).cumsum()[-2::-1]
            for w in (slopes * sizes, slopes)
        ]
        self.clipping.append(sums[0] - limits * sums[1])

    def damp(self, image: int, share: float) -> None:
        """Count only this share of an image's harm."""
        self.rounding[image] *= share
        self.small[image] *= share
        self.drifts[image] *= share**0.5
        self.clipping[image] *= share**0.5

    def rounding_harm(self, limit: float | Floats) -> Floats:
        step = np.maximum(np.divide(limit, LEVELS), 1e-12)
        levels = _SMALL / step[..., None]
        errors, even = np.rint(levels) - levels, sum(self.rounding) / 12
        systematic = np.square(errors @ np.transpose(self.drifts)).sum(-1)
        bins = np.sum(self.small, 0)
        small = (1 - _SYSTEMATIC) * np.square(errors) @ bins + _SYSTEMATIC * systematic
        exact = small + max(even - bins.sum() / 12, 0)
        return np.asarray(np.where(step > 4 * _BIN, exact, even) * step**2)


@dataclass(frozen=True)
class Sensitivities:
    """`inputs` is by each convolution's output. Harm is for each unit of `mass`."""

    inputs: dict[str, Sensitivity]
    samples: dict[str, Samples]
    mass: float

    def harm(self, convs: Iterable[str], limit: float | Floats) -> Floats:
        """Of convolutions that share one scale, at each limit."""
        found = [self.inputs[name] for name in convs]
        rounding = sum(one.rounding_harm(limit) for one in found)
        rows = [one.clipping for one in found if one.clipping]
        clipped = np.linalg.norm(np.sum(rows, 0), axis=0) if rows else 0 * FACTORS
        clipping = np.interp(np.divide(limit, _HEADROOM), FACTORS * found[0].guess, clipped)
        return np.asarray((rounding + _CLIPPING_WEIGHT * clipping**2) / self.mass)

    def harm_of(self, conv: str, limit: float, is_bounded: bool) -> float:
        """A tensor that `is_bounded`, as the image is, will not reach higher on other images."""
        if is_bounded:
            return float(self.inputs[conv].rounding_harm(limit)) / self.mass
        return float(self.harm([conv], limit))

    def best_limit(self, convs: Sequence[str]) -> float:
        if not (guess := self.inputs[convs[0]].guess):
            return guess
        limits = guess * np.geomspace(FACTORS[0] * _HEADROOM, FACTORS[-1], 200)
        harm = self.harm(convs, limits)
        return float(limits[harm.argmin()]) if harm.all() else guess


def measure_sensitivities(
    source: FloatModel,
    guesses: Mapping[str, float],
    paths: Sequence[Path],
    seed: int,
    progress: Progress,
) -> Sensitivities | None:
    """None if the model sees nothing in the images, or no gradient reaches a convolution."""
    layout, head, random = source.probe, source.detector.head, np.random.default_rng(abs(seed))
    backward = Backward(layout.model, source.blank, head.output, source.path)
    scored = list(itertools.compress(layout.convs, source.is_scored))
    convs = {conv.at: conv for conv in scored}
    inputs = {conv.output: Sensitivity(guesses[conv.input]) for conv in scored}
    read_in_float = {conv.input for conv in layout.convs if conv not in scored}
    samples = {n: one for n, one in rescalable(layout, guesses).items() if n not in read_in_float}
    masses = []
    for done, tensors in enumerate(source.inputs(paths)):
        progress("Measuring each layer's harm", done, len(paths))
        values = backward.forward(tensors)
        if not (reference := Reference(head, [values[head.output]], source.classes)).mass:
            continue
        masses.append(reference.mass)
        waiting: dict[str, list[Floats]] = defaultdict(list)
        for at, gradient in backward.walk(values, reference.probe(values[head.output], random)):
            if not (conv := convs.get(at)):
                continue
            inputs[conv.output].add(values[conv.input], gradient)
            if wanted := samples.get(conv.input):
                waiting[conv.input].append(gradient)
                if len(waiting[conv.input]) == len(wanted.readers):
                    total = np.sum(waiting.pop(conv.input), 0)
                    wanted.add(values[wanted.producer.output], total, random)
    reached = all(one.clipping and np.isfinite(one.rounding).all() for one in inputs.values())
    if backward.unknown and masses:
        log.warning(
            "trteval has no derivative for %s, so %s.",
            ", ".join(backward.unknown),
            "harm is underestimated" if reached else "harm is unknown, and ranges are by mse",
        )
    if not reached:
        return None
    steepness = sum(np.array(one.rounding) * one.guess**2 for one in inputs.values()) / np.array(
        masses
    )
    most = _STEEPEST * np.median(steepness)
    for image in np.flatnonzero(steepness > most).tolist() if most else ():
        for one in inputs.values():
            one.damp(image, most / steepness[image])
        for sampled in (one for one in samples.values() if one.weights):
            sampled.weights[image] *= most / steepness[image]
    return Sensitivities(inputs, samples, sum(masses))
