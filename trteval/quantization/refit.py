"""Fit each convolution again, so that from its quantised input it gives the FP32 model's output.

Layers are taken in order, so each can undo part of the error of those before it. A ridge regression
gives new weights and a bias. An INT8 layer's weights are then rounded one input at a time, and the
rest make up for each rounding (optimal brain quantisation: Frantar and Alistarh, 2022).
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trteval.boxes import Floats
from trteval.model.parts import open_part
from trteval.progress import Progress
from trteval.quantization.derivatives import attributes_of
from trteval.quantization.float_model import FloatModel
from trteval.quantization.harm import Reference
from trteval.quantization.int8 import (
    LEVELS,
    Parameters,
    set_parameters,
    weight_scale,
    write_qdq,
)
from trteval.quantization.layout import Conv
from trteval.quantization.rescale import Rescaling, sides_of
from trteval.quantization.stepper import Stepper

_IMAGES, _CANDIDATES = 64, 192
_POSITIONS = 2500  # sampled from the mean image, for each layer
# The background counts this much, where the mean pixel of the objects' map counts 1.
_BACKGROUND = 0.2
# As shares of the mean variance of a layer's inputs. A weaker ridge fits the images too closely.
_RIDGE, _DAMPING = 5, 0.01
_LEAST_VARIANCE = 1e-5  # as a share of the squared length of their mean
# Gains multiply from layer to layer, and at 1.05 the scores of a small model rise.
_MOST_GAIN = 1.01


class _Moments(NamedTuple):
    """Of the input patches, and of what the old weights miss. The products are centred."""

    patch_mean: Floats
    miss_mean: Floats
    patch_patch: Floats
    miss_patch: Floats
    miss_variance: Floats


def refit(
    source: FloatModel,
    int8: Collection[int],
    ranges: Mapping[str, float],
    rescalings: Mapping[str, Rescaling],
    paths: Sequence[Path],
    progress: Progress,
) -> Iterator[tuple[Conv, Parameters]]:
    """Grouped convolutions, whose few weights have little to trade, get only a new bias."""
    layout, (paths, maps) = source.probe, _richest(source, paths[:_CANDIDATES])
    quantised = write_qdq(layout, int8, ranges)
    nodes = quantised.graph.node
    position = {node.output[0]: at for at, node in enumerate(nodes)}
    exact = Stepper(layout.model, source.inputs(paths), source.path)
    rounded = Stepper(quantised, exact.images, source.path)
    sides = ((sides_of(layout, name), one) for name, one in rescalings.items())
    of_output = {side.producer.output: one for side, one in sides if side}
    for done, conv in enumerate(layout.convs):
        progress("Fitting the weights", done, len(layout.convs))
        node = nodes[position[conv.output]]
        # Up to its input, but not through the pair on its weights, which are about to change.
        rounded.advance_to(position[conv.output] - 2 * (conv.at in int8))
        exact.advance_to(conv.at + 1)
        if before := rescalings.get(conv.input):
            conv = before.of_reader(conv)
        if after := of_output.get(conv.output):
            conv = after.of_producer(conv)
        fitted = Parameters(conv.weights, conv.bias, weight_scale(conv.weights))
        settings = attributes_of(node)
        if conv.weights.ndim == 4 and settings.get("auto_pad", b"NOTSET") == b"NOTSET":
            inputs = (tensors[node.input[0]] for tensors in rounded.images)
            targets = (tensors[conv.output] for tensors in exact.images)
            samples = _samples(conv, settings, zip(inputs, targets, maps, strict=True), after)
            if (groups := settings.get("group", 1)) == 1:
                fitted = _solve(conv, _moments(conv, samples), conv.at in int8)
            else:
                fitted = _with_new_bias(fitted, groups, samples, conv.at in int8)
        set_parameters(quantised.graph, conv, fitted)
        yield conv, fitted


def _richest(source: FloatModel, paths: Sequence[Path]) -> tuple[list[Path], Floats]:
    """The images with the most objects, and a map of each one's importance, with a mean of 1."""
    detector = source.detector
    run = open_part(source.probe.model, source.blank, [detector.head.output], source.path)
    outputs = (run(image)[detector.head.output] for image in source.inputs(paths))
    maps = np.array(
        list(Reference(detector.head, outputs, source.classes).attention(detector.size))
    )
    chosen = np.argsort(-maps.sum((1, 2)), kind="stable")[: source.affordable(_IMAGES)]
    maps = maps[chosen] / (maps[chosen].mean() or 1) + _BACKGROUND
    return [paths[index] for index in chosen], maps / maps.mean()


def _samples(
    conv: Conv,
    settings: Mapping[str, list[int]],
    images: Iterable[tuple[Floats, Floats, Floats]],
    rescaling: Rescaling | None,
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """For each image: patches, their targets and their weights. The important are likelier."""
    random = np.random.default_rng(0)
    for source, target, importance in images:
        weights = cv2.resize(importance, target.shape[:1:-1], interpolation=cv2.INTER_AREA)
        chance = np.minimum(weights * (_POSITIONS / weights.size), 1)
        rows, columns = np.nonzero(random.random(chance.shape) < chance)
        if len(rows):
            patches = _windows(source[0], conv.weights.shape[2:], settings)[rows, columns]
            patches, wanted = patches.astype("f4"), target[0][:, rows, columns].T.astype("f4")
            wanted = rescaling.of_sums(wanted) if rescaling else wanted
            yield patches.reshape(len(rows), -1), wanted, (weights / chance)[rows, columns]


def _moments(conv: Conv, samples: Iterable[tuple[Floats, Floats, Floats]]) -> _Moments:
    matrix = _as_matrix(conv.weights)
    count, sums = 0.0, [np.zeros(())] * 5
    origin = np.zeros(())  # near the mean, or float32 would lose a variance that is small beside it
    for patches, wanted, weights in samples:
        root = np.sqrt(weights)
        miss = (wanted - patches @ matrix.T - conv.bias) * root[:, None]
        origin = origin if count else patches.mean(0)
        patches -= origin
        patches *= root[:, None]
        products = (patches.T @ patches, miss.T @ patches, np.square(miss).sum(0))
        parts = (root @ patches, root @ miss, *products)
        sums = [total + part.astype(np.float64) for total, part in zip(sums, parts, strict=True)]
        count += float(weights.sum())
    patch, miss, patch_patch, miss_patch, miss_miss = (total / count for total in sums)
    return _Moments(
        patch + origin,
        miss,
        patch_patch - np.outer(patch, patch),
        miss_patch - np.outer(miss, patch),
        miss_miss - miss**2,
    )


def _with_new_bias(
    old: Parameters, groups: int, samples: Iterable[tuple[Floats, Floats, Floats]], in_int8: bool
) -> Parameters:
    """Make up for the mean error of a grouped convolution."""
    sums = [
        (weights @ patches, weights @ wanted, weights.sum()) for patches, wanted, weights in samples
    ]
    patch, target, count = (np.sum(one, 0, np.float64) for one in zip(*sums, strict=True))
    step = old.scale[:, None, None, None]
    weights = np.rint(old.weights / step) * step if in_int8 else old.weights
    by_group = patch.reshape(*weights.shape[2:], groups, -1)
    given = np.einsum("goiyx,yxgi->go", weights.reshape(groups, -1, *weights.shape[1:]), by_group)
    return old._replace(bias=((target - given.ravel()) / count).astype(np.float32))


def _windows(source: Floats, kernel: Sequence[int], settings: Mapping[str, list[int]]) -> Floats:
    """What each output pixel sees: (rows, columns, kernel rows, kernel columns, channels)."""
    top, left, bottom, right = settings.get("pads", [0] * 4)
    (down, across), gaps = settings.get("strides", [1, 1]), settings.get("dilations", [1, 1])
    padded = np.pad(source.transpose(1, 2, 0), ((top, bottom), (left, right), (0, 0)))
    reach = tuple((side - 1) * gap + 1 for side, gap in zip(kernel, gaps, strict=True))
    windows = sliding_window_view(padded, reach, (0, 1))
    return np.asarray(windows[::down, ::across, :, :: gaps[0], :: gaps[1]].transpose(0, 1, 3, 4, 2))


def _as_matrix(weights: Floats) -> Floats:
    return weights.transpose(0, 2, 3, 1).reshape(len(weights), -1)


def _solve(conv: Conv, moments: _Moments, in_int8: bool) -> Parameters:
    old = _as_matrix(conv.weights).astype(np.float64)
    inputs = old.shape[1]
    # Where the inputs hardly vary, their variance is only the rounding of float32 sums.
    least = _LEAST_VARIANCE * float(np.square(moments.patch_mean).sum()) + 1e-12
    spread = max(float(moments.patch_patch.trace()) / inputs, least) * np.eye(inputs)
    stiff = moments.patch_patch + _RIDGE * spread
    new = old + np.linalg.solve(stiff, moments.miss_patch.T).T
    new *= _gain(old, new, moments)[:, None]
    scale = weight_scale(new)
    if in_int8:
        new = _round(new, scale, moments.patch_patch + _DAMPING * spread)
    bias = conv.bias + moments.miss_mean - (new - old) @ moments.patch_mean
    outputs, channels, *kernel = conv.weights.shape
    weights = new.reshape(outputs, *kernel, channels).transpose(0, 3, 1, 2)
    return Parameters(weights.astype(np.float32, order="C"), bias.astype(np.float32), scale)


def _gain(old: Floats, new: Floats, moments: _Moments) -> Floats:
    """The gain that makes each output rise one for one with its target.

    A regression on noisy inputs pulls its outputs towards their mean, and so every score down.
    """
    target_patch = old @ moments.patch_patch + moments.miss_patch
    variance = ((target_patch + moments.miss_patch) * old).sum(1) + moments.miss_variance
    covariance = (target_patch * new).sum(1)
    return np.asarray(np.clip(variance / np.maximum(covariance, 1e-30), 1, _MOST_GAIN))


def _round(weights: Floats, scale: Floats, covariance: Floats) -> Floats:
    """The inputs that vary most go first, while many others are still free to make up for them."""
    order = np.argsort(-covariance.diagonal(), kind="stable")
    carry = np.linalg.cholesky(np.linalg.inv(covariance[np.ix_(order, order)]))
    carry = (carry / carry.diagonal()).T.copy()
    levels = weights[:, order].T / scale
    errors = np.zeros_like(levels)
    for index in range(len(order)):
        wanted = levels[index] - carry[:index, index] @ errors[:index]
        levels[index] = np.clip(np.rint(wanted), -LEVELS, LEVELS)
        errors[index] = wanted - levels[index]
    return np.asarray((levels * scale).T[:, np.argsort(order)])
