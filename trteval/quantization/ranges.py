"""Activation ranges: measuring them, and the file in `calib/` that keeps them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from trteval.data.images.letterbox import Size
from trteval.data.unlabelled import ImageFile
from trteval.errors import InputError
from trteval.model.parts import open_part
from trteval.progress import Progress, now
from trteval.quantization.float_model import FloatModel
from trteval.quantization.gains import can_take_gains, measure_gains
from trteval.quantization.histogram import Histogram
from trteval.quantization.rescale import Rescaling, sides_of
from trteval.quantization.sensitivity import measure_sensitivities
from trteval.system.files import sha256_of
from trteval.system.json_files import read_versioned, to_plain

FORMAT, VERSION = "trteval.ranges", 1
_IMAGES = 96  # for gradients


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """With the images' content, all that must match for ranges to be reused."""

    model_sha256: str
    size: Size
    resize: str
    exif: bool = True
    method: str
    input: str | None = None  # unless it is RGB from 0 to 1
    seed: int | None = None  # unless it is 0
    classes: list[int] | None = None  # unless harm was measured on all

    def key(self, images: Sequence[ImageFile]) -> str:
        stated = {name: value for name, value in to_plain(self).items() if value is not None}
        return sha256_of(msgspec.json.encode([stated, [image.sha256 for image in images]]))[:12]


@dataclass(frozen=True, kw_only=True)
class Ranges:
    """`limits` is the magnitude at which each tensor is clipped, and `peak` the largest one seen.

    `harm` is each convolution's, by its output. It is None if the model saw nothing in the images.
    `rescalings` are for tensors whose channels can be evened out, and replace their limits.
    `gains` do that with a Mul, and all else was measured with them in place. They
    are None in a file from before they were measured.
    """

    format: str = FORMAT
    version: int = VERSION
    created: str
    model: str
    conditions: Conditions
    images: list[ImageFile]
    peak: float
    limits: dict[str, float]
    harm: dict[str, float] | None
    rescalings: dict[str, Rescaling] = field(default_factory=dict)
    gains: dict[str, list[float]] | None = None


def measure_ranges(
    source: FloatModel, conditions: Conditions, images: Sequence[ImageFile], progress: Progress
) -> Ranges:
    paths = [Path(image.path) for image in images]
    gains = measure_gains(source.probe, source.blank, source.inputs(paths), source.path)
    source = source.evened(gains)
    layout, learns = source.probe, conditions.method == "learned"
    limits, peaks = measure_limits(source, "mse" if learns else conditions.method, paths, progress)
    found = measure_sensitivities(source, limits, paths[:_IMAGES], conditions.seed or 0, progress)
    harm, rescalings = None, {}
    scored = list(itertools.compress(layout.convs, source.is_scored))
    # The image's range is known, whatever the graph does to it before the first convolution.
    known = {c.input for c in layout.convs if not layout.topology.convolutions_before(c.input)}
    if found and learns:
        progress("Learning the ranges", 0, 0)
        for group in layout.scale_groups:
            readers = [conv.output for conv in scored if conv.input in group]
            if readers and known.isdisjoint(group):
                # The last convolutions read a channel for each class, also those not seen here.
                is_last = any(conv.input in group for conv in layout.last_convs)
                least = peaks[group[0]] if is_last else 0
                limits |= dict.fromkeys(group, max(found.best_limit(readers), least))
        best = {name: one.best(limits[name]) for name, one in found.samples.items()}
        rescalings = {name: one for name, one in best.items() if one}
    if found:
        harm = {conv.output: 0.0 for conv in layout.convs} | {
            conv.output: found.harm_of(conv.output, limits[conv.input], conv.input in known)
            for conv in scored
        }
    return Ranges(
        created=now(),
        model=str(source.path.absolute()),
        conditions=conditions,
        images=list(images),
        peak=max(peaks.values()),
        limits=limits,
        harm=harm,
        rescalings=rescalings,
        gains=gains,
    )


def measure_limits(
    source: FloatModel, method: str, paths: Sequence[Path], progress: Progress
) -> tuple[dict[str, float], dict[str, float]]:
    """The magnitude at which to clip each tensor, and its largest."""
    layout, output = source.probe, source.detector.head.output
    shared = [(group, Histogram()) for group in layout.scale_groups]
    histogram_of = {name: histogram for group, histogram in shared for name in group}
    watched = list(dict.fromkeys(conv.input for conv in layout.convs))
    computed = [name for name in watched if name not in source.blank]
    run = open_part(layout.model, source.blank, [*computed, output], source.path)
    progress("Calibrating", 0, len(paths))
    for done, (path, tensors) in enumerate(zip(paths, source.inputs(paths), strict=True), 1):
        tensors |= run(tensors)
        spoiled = [name for name in watched if not histogram_of[name].add(tensors[name])]
        if spoiled or not np.isfinite(tensors[output]).all():
            raise InputError(
                f"{source.path}: on {path}, {[*spoiled, output][0]} is NaN or infinite in FP32, "
                "so it has no range. The weights are damaged: export the model again."
            )
        progress("Calibrating", done, len(paths))
    limits = {}
    for group, histogram in shared:
        limits.update(dict.fromkeys(group, histogram.limit(method)))
    return limits, {name: histogram.peak for name, histogram in histogram_of.items()}


def read_ranges(path: Path) -> Ranges:
    return read_versioned(path, Ranges, FORMAT, VERSION)


def require_fit(path: Path, ranges: Ranges, source: FloatModel) -> None:
    """Refuse ranges that are another model's or another preprocessing's, or are not whole."""
    made, again = ranges.conditions, "Calibrate again, or give --calib the images."
    if made.model_sha256 != source.file.sha256:
        raise InputError(
            f"{path}: these ranges are another model's: {ranges.model}, SHA-256 "
            f"{made.model_sha256[:12]}, and not {source.file.sha256[:12]}. {again}"
        )
    detector = source.detector
    fed = detector.input_format
    then, wanted = (
        f"at {size} with the {resize} resize{'' if exif else ' and --no-exif'}"
        + (f", in {pixels}" if pixels else "")
        for size, resize, exif, pixels in (
            (made.size, made.resize, made.exif, made.input),
            (detector.size, fed.resize, source.preprocessing.exif, fed.unusual),
        )
    )
    if then != wanted:
        raise InputError(f"{path}: these ranges were measured {then}, and not {wanted}. {again}")
    channels = can_take_gains(source.layout)
    for name, gains in (ranges.gains or {}).items():
        if len(gains) != channels.get(name) or not all(0 < one < math.inf for one in gains):
            raise InputError(f"{path}: its gains for {name} do not fit the model. {again}")
    layout = source.evened(ranges.gains).layout
    needed = [(name, ranges.limits) for group in layout.scale_groups for name in group]
    needed += [(conv.output, ranges.harm) for conv in layout.convs if ranges.harm is not None]
    for name, values in needed:
        if not 0 <= values.get(name, math.nan) < math.inf:
            raise InputError(f"{path}: its value for {name} is missing or out of range. {again}")
    for name, one in ranges.rescalings.items():
        sides = sides_of(layout, name)
        lengths = {len(row) for row in (one.gains, one.offsets, one.slopes, one.intercepts)}
        if not (sides and lengths == {len(sides.producer.weights)} and one.limit > 0):
            raise InputError(f"{path}: its rescaling of {name} does not fit the model. {again}")
