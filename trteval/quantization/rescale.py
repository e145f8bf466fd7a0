"""Move a scale for each channel from an activation into the weights on both sides of it.

An activation has one INT8 scale, so its loudest channel sets the step of all. A loud channel can be
turned down in the convolution that makes it, and up again in those that read it. That adds no
node, so the graph fuses as before. It is exact for ReLU. For SiLU it bends the curve near zero,
which pays only where the values are large, so each channel's gain is chosen by measured harm.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from trteval.boxes import Floats
from trteval.quantization.derivatives import attributes_of
from trteval.quantization.int8 import scale_for
from trteval.quantization.layout import Conv, Layout

_LOUD = 12  # below this limit, SiLU's bend costs more than a finer step gains
_POSITIONS = 200  # sampled from each image
_SHRINKS, _MOST_GAINS, _OFFSETS = (
    (1, 0.8, 0.63, 0.5, 0.4),
    (0, 0.7, 1, 1.3, 2),
    (0, -0.15, 0.15, -0.4, 0.4),
)
_HEADROOM = 1.3  # a channel may reach this much higher on other images
_BEND_WEIGHT = 1.5  # bending errs alike at neighbouring pixels, and rounding does not
_RISK = 0.2  # what giving up all of a channel's range costs, against the mean channel's harm
_SILENT = 1e-4  # a channel with less variance than this keeps the slope that undoes its gain
_WORTHWHILE = 0.9  # the most of the harm that may be left


@dataclass(frozen=True)
class Rescaling:
    """Each channel's sum becomes `gains` * sum + `offsets`, and is clipped at `limit`.

    The old activation is then about `slopes` * new + `intercepts`. `harm_left` is a share.
    """

    limit: float
    harm_left: float
    gains: list[float]
    offsets: list[float]
    slopes: list[float]
    intercepts: list[float]

    def of_sums(self, sums: Floats) -> Floats:
        """For an array whose last axis is the channels."""
        return np.asarray(sums * np.array(self.gains, "f4") + np.array(self.offsets, "f4"))

    def of_producer(self, conv: Conv) -> Conv:
        weights = conv.weights * np.array(self.gains, "f4")[:, None, None, None]
        return replace(conv, weights=weights, bias=self.of_sums(conv.bias))

    def of_reader(self, conv: Conv) -> Conv:
        bias = conv.bias + conv.weights.sum((2, 3)) @ np.array(self.intercepts, "f4")
        return replace(
            conv, weights=conv.weights * np.array(self.slopes, "f4")[:, None, None], bias=bias
        )


@dataclass
class Samples:
    """The producer's sums at the pixels that matter most, and how much each value matters."""

    producer: Conv
    readers: list[Conv]
    activation: Callable[[Floats], Floats]
    peaks: Floats | float = 0.0
    edges: float = 0.0  # the share of the readers' inputs that is padding, or near it
    sums: list[Floats] = field(default_factory=list)
    weights: list[Floats] = field(default_factory=list)

    def add(self, sums: Floats, gradient: Floats, random: np.random.Generator) -> None:
        kernel = max(max(one.weights.shape[2:]) for one in self.readers)
        self.edges = (kernel - 1) * sum(1 / side for side in sums.shape[2:])
        sums, squares = (one.reshape(one.shape[1], -1) for one in (sums, np.square(gradient)))
        self.peaks = np.maximum(self.peaks, sums.max(1))
        size = np.sqrt(squares.sum(0))
        chance = np.minimum(size * (_POSITIONS / max(size.sum(), 1e-30)), 1)
        chosen = random.random(len(chance)) < chance
        self.sums.append(sums[:, chosen])
        self.weights.append(squares[:, chosen] / chance[chosen])

    def best(self, limit: float) -> Rescaling | None:
        """Against one scale with this `limit`."""
        sums, weights = np.hstack(self.sums), np.hstack(self.weights)
        if not weights.any():
            return None
        exact, shares = self.activation(sums), weights / (weights.sum(1, keepdims=True) + 1e-30)
        reach = np.clip(_HEADROOM * np.asarray(self.peaks), limit / 8, limit)

        def mean(values: Floats) -> Floats:
            return np.asarray(np.einsum("cn,cn->c", shares, values))

        centred = exact - mean(exact)[:, None]

        def outcome(top: float, gain: float, offset: float) -> Floats:
            """Rows of harm, gain, offset, slope and intercept."""
            gains = np.minimum(top / reach, max(gain, top / limit)).astype("f4")
            step = scale_for(top)
            bent = self.activation(sums * gains[:, None] + offset)
            rounding = np.rint(bent / step) * step - bent
            bent -= (middle := mean(bent))[:, None]
            slopes = (mean(bent * centred) + _SILENT / gains) / (mean(bent * bent) + _SILENT)
            slopes = np.clip(slopes, 0.5 / gains, 2 / gains)
            harm = _BEND_WEIGHT * mean(np.square(centred - slopes[:, None] * bent))
            harm += slopes**2 * (mean(rounding * rounding) - mean(rounding) ** 2)
            fit = (slopes, mean(exact) - slopes * middle)
            harm += self.edges * np.square(fit[1])  # padding gets the intercept too, wrongly
            return np.array([harm * weights.sum(1), gains, np.full_like(gains, offset), *fit])

        before = outcome(limit, 1, 0)[0]
        options, offsets = [], _OFFSETS if self.activation is _silu else (0,)
        for top in (limit * shrink for shrink in _SHRINKS):
            tried = np.array(
                [outcome(top, *one) for one in itertools.product(_MOST_GAINS, offsets)]
            )
            # A channel that is quiet here may stand for a class that these images lack. So it
            # gives up part of its range only for a gain that is large among the channels'.
            tried[:, 0] += _RISK * before.mean() * (1 - top / tried[:, 1] / limit)
            chosen = tried[tried[:, 0].argmin(0), :, np.arange(len(sums))].T
            options.append((float(chosen[0].sum()), top, chosen[1:].tolist()))
        harm, top, per_channel = min(options)
        left = harm / max(float(before.sum()), 1e-30)
        return Rescaling(top, left, *per_channel) if left < _WORTHWHILE else None


def sides_of(layout: Layout, tensor: str) -> Samples | None:
    """If it is one convolution's activation, and only plain convolutions read it."""
    topology, convs = layout.topology, {conv.at: conv for conv in layout.convs}
    if tensor not in topology.producer or tensor in (out.name for out in topology.graph.output):
        return None
    node = topology.nodes[at := topology.producer[tensor]]
    inner = {
        at,
        *(topology.producer[name] for name in node.input if topology.made_by(name) == "Sigmoid"),
    }
    read = {name for one in inner for name in topology.nodes[one].input}
    sums = read - {topology.nodes[one].output[0] for one in inner}
    producer = next((conv for conv in layout.convs if sums == {conv.output}), None)
    readers = [convs.get(user) for user, _ in topology.uses[tensor]]
    slope = attributes_of(node).get("alpha", 0.01) if node.op_type == "LeakyRelu" else 0
    is_silu = node.op_type == "Mul" and len(inner) == 2
    if (
        not producer
        or not (is_silu or node.op_type in ("Relu", "LeakyRelu"))
        or producer.weights.ndim != 4
    ):
        return None
    plain = [one for one in readers if one and one.weights.shape[1] == len(producer.weights)]
    if plain != readers or any(
        user not in inner for name in read for user, _ in topology.uses[name]
    ):
        return None
    return Samples(producer, plain, _silu if is_silu else lambda x: np.maximum(x, slope * x))


def rescalable(layout: Layout, limits: Mapping[str, float]) -> dict[str, Samples]:
    found = {conv.input: sides_of(layout, conv.input) for conv in layout.convs}
    return {
        tensor: one
        for tensor, one in found.items()
        if one and limits[tensor] > (_LOUD if one.activation is _silu else 0)
    }


def _silu(x: Floats) -> Floats:
    return np.asarray(x * (0.5 + 0.5 * np.tanh(0.5 * x)))
