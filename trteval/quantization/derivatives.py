"""For each ONNX operator, the gradients of its inputs from that of its output."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx

from trteval.boxes import Floats, Ints

Gradients: TypeAlias = Sequence[Floats | None]


class Call(NamedTuple):
    """A node as it ran. An input that was left out is None."""

    inputs: list[Any]
    outputs: list[Floats]
    gradients: list[Floats]  # of the outputs
    attributes: dict[str, Any]

    def given(self, slot: int, name: str, default: Any = None) -> Any:
        """What is an input in some opsets, and an attribute in others."""
        value = self.inputs[slot] if slot < len(self.inputs) else None
        return self.attributes.get(name, default) if value is None else value


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}


def summed_to(gradient: Floats, shape: tuple[int, ...]) -> Floats:
    """Undo broadcasting."""
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, side in enumerate(padded) if side == 1)
    return np.asarray(gradient.sum(axes)).reshape(shape)


def _pointwise(slope: Callable[[Floats, Floats, Call], Any]) -> Callable[[Call], Gradients]:
    """`slope` takes the input and the output."""
    return lambda c: [c.gradients[0] * slope(c.inputs[0], c.outputs[0], c)]


def _leaky(x: Floats, y: Floats, _: Call) -> Floats:
    return np.asarray(np.divide(y, x, out=np.ones_like(y), where=x < 0))


def _batch_norm(x: Floats, _: Floats, call: Call) -> Floats:
    gain = call.inputs[1] / np.sqrt(call.inputs[4] + call.attributes.get("epsilon", 1e-5))
    return np.asarray(gain.reshape(-1, *[1] * (x.ndim - 2)))


def _reshaped(call: Call) -> Gradients:
    return [call.gradients[0].reshape(call.inputs[0].shape)]


def _transpose(call: Call) -> Gradients:
    order = call.attributes.get("perm")
    return [call.gradients[0].transpose(order and np.argsort(order))]


def _concat(call: Call) -> Gradients:
    axis = call.attributes["axis"]
    ends = np.cumsum([part.shape[axis] for part in call.inputs])
    return np.split(call.gradients[0], ends[:-1], axis)


def _slice(call: Call) -> Gradients:
    source, starts, ends = call.inputs[:3]
    axes, steps = call.given(3, "axes", range(len(starts))), call.given(4, "steps", [1] * len(ends))
    where, gradient = [slice(None)] * source.ndim, np.zeros_like(source)
    for axis, *span in zip(axes, starts, ends, steps, strict=True):
        where[axis] = slice(*span)
    gradient[tuple(where)] = call.gradients[0]
    return [gradient]


def _pad(call: Call) -> Gradients:
    shape, before = call.inputs[0].shape, call.inputs[1]
    inner = tuple(slice(start, start + side) for start, side in zip(before, shape, strict=False))
    return [call.gradients[0][inner]]


def _gather(call: Call) -> Gradients:
    gradient, axis = np.zeros_like(call.inputs[0]), call.attributes.get("axis", 0)
    where: Any = (*[slice(None)] * (axis % gradient.ndim), call.inputs[1])
    np.add.at(gradient, where, call.gradients[0])
    return [gradient]


def _gather_elements(call: Call, axis: int, indices: Ints) -> Gradients:
    gradient, where = np.zeros_like(call.inputs[0]), np.indices(indices.shape)
    where[axis] = indices
    np.add.at(gradient, tuple(where), call.gradients[0])
    return [gradient]


def _tile(call: Call) -> Gradients:
    sides = np.column_stack([call.inputs[1], call.inputs[0].shape]).ravel()
    return [call.gradients[0].reshape(sides).sum(tuple(range(0, len(sides), 2)))]


def _grid_sample(call: Call) -> Gradients:
    """For bilinear sampling with zeros outside, as deformable attention uses it."""
    source, grid = call.inputs
    gradient = np.moveaxis(call.gradients[0], 1, -1)
    sides = np.array(source.shape[:1:-1], np.float32)
    reach = (sides - call.attributes.get("align_corners", 0)) / 2
    places = grid * reach + (sides - 1) / 2
    image = np.arange(len(source))[:, None, None]
    by_pixel = np.moveaxis(source, 1, -1)
    of_source, of_grid = np.zeros_like(by_pixel), np.zeros_like(grid)
    for step in np.array([(0, 0), (0, 1), (1, 0), (1, 1)], np.float32):
        corner = np.floor(places) + step
        is_inside = ((corner >= 0) & (corner < sides)).all(-1, keepdims=True)
        shares = (1 - np.abs(places - corner)) * is_inside
        x, y = np.moveaxis(np.clip(corner, 0, sides - 1).astype(int), -1, 0)
        np.add.at(of_source, (image, y, x), gradient * shares.prod(-1, keepdims=True))
        along = (by_pixel[image, y, x] * gradient).sum(-1, keepdims=True)
        of_grid += along * shares[..., ::-1] * (2 * step - 1) * reach
    return [np.moveaxis(of_source, -1, 1), of_grid]


def _scatter(call: Call) -> Gradients:
    where, kept = tuple(np.moveaxis(call.inputs[1], -1, 0)), call.gradients[0].copy()
    kept[where] = 0
    return [kept, None, call.gradients[0][where]]


def _resize(call: Call) -> Gradients:
    """Exact for nearest enlarging by a whole factor, and close for the other ways."""
    gradient = call.gradients[0]
    for axis, (old, new) in enumerate(zip(call.inputs[0].shape, gradient.shape, strict=True)):
        if old != new:
            gradient = np.add.reduceat(gradient, np.arange(old) * new // old, axis)
    return [gradient]


def _pool(call: Call, takes_maximum: bool) -> Gradients:
    source, (pooled, *_), settings = call.inputs[0], call.outputs, call.attributes
    kernel, (down, across) = settings["kernel_shape"], settings.get("strides", [1, 1])
    top, left, *_ = settings.get("pads", [0] * 4)
    margins = ((0, 0), (0, 0), (top, kernel[0]), (left, kernel[1]))
    padded = np.pad(source, margins, constant_values=-np.inf)
    gradient, unclaimed = np.zeros_like(padded), call.gradients[0].copy()
    rows, columns = pooled.shape[2:]
    for row, column in np.ndindex(*kernel):
        window = np.s_[..., row::down, column::across]
        share = padded[window][..., :rows, :columns] == pooled if takes_maximum else 0
        taken = unclaimed * share if takes_maximum else unclaimed / np.prod(kernel, dtype="f4")
        gradient[window][..., :rows, :columns] += taken
        unclaimed -= taken * share
    return [gradient[..., top : top + source.shape[2], left : left + source.shape[3]]]


def _reduction(call: Call, kind: str) -> Gradients:
    source, result, gradient = call.inputs[0], call.outputs[0], call.gradients[0]
    if result.ndim < source.ndim:
        axes = tuple(call.given(1, "axes", range(source.ndim)))
        result, gradient = np.expand_dims(result, axes), np.expand_dims(gradient, axes)
    share = {"sum": 1.0, "mean": result.size / source.size}.get(kind) or source == result
    return [np.broadcast_to(gradient * share, source.shape)]


def _softmax(call: Call) -> Gradients:
    y, weighted = call.outputs[0], call.gradients[0] * call.outputs[0]
    return [weighted - y * weighted.sum(call.attributes.get("axis", -1), keepdims=True)]


def _extreme(call: Call) -> Gradients:
    return [call.gradients[0] * (one == call.outputs[0]) for one in call.inputs]


def _gelu(x: Floats, y: Floats, _: Call) -> Floats:
    below = np.divide(y, x, out=np.full_like(y, 0.5), where=x != 0)
    return np.asarray(below + x * np.exp(-x * x / 2) / (2 * np.pi) ** 0.5)


def _mish(x: Floats, _: Floats, __: Call) -> Floats:
    gate = np.tanh(np.logaddexp(x, 0))
    return np.asarray(gate + x * (1 - gate * gate) * (0.5 + 0.5 * np.tanh(x / 2)))


def _normalisation(call: Call, first_axis: int, gain: Floats) -> Gradients:
    source, gradient = call.inputs[0], call.gradients[0] * gain
    mean = partial(np.mean, axis=tuple(range(source.ndim)[first_axis:]), keepdims=True)
    centred = source - mean(source)
    variance = mean(centred * centred) + call.attributes.get("epsilon", 1e-5)
    along = centred * mean(gradient * centred) / variance
    return [(gradient - mean(gradient) - along) / np.sqrt(variance)]


def _matmul(call: Call) -> Gradients:
    (a, b), gradient = call.inputs, call.gradients[0]
    if b.ndim == 1:
        return [gradient[..., None] * b]
    return [gradient @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ gradient]


def _gemm(call: Call) -> Gradients:
    """As a linear layer: only its first input varies."""
    weights = call.inputs[1] if call.attributes.get("transB") else call.inputs[1].T
    return [call.gradients[0] @ weights * call.attributes.get("alpha", 1)]


RULES: dict[str, Callable[[Call], Gradients]] = {
    "Add": lambda c: c.gradients * 2,
    "Sub": lambda c: [c.gradients[0], -c.gradients[0]],
    "Mul": lambda c: [c.gradients[0] * c.inputs[1], c.gradients[0] * c.inputs[0]],
    "Div": lambda c: [g := c.gradients[0] / c.inputs[1], -g * c.outputs[0]],
    "Pow": _pointwise(
        lambda x, y, c: c.inputs[1].astype("f4") * x ** (c.inputs[1] - 1).astype("f4")
    ),
    "Exp": _pointwise(lambda x, y, c: y),
    "Log": _pointwise(lambda x, y, c: 1 / x),
    "Sin": _pointwise(lambda x, y, c: np.cos(x)),
    "Cos": _pointwise(lambda x, y, c: -np.sin(x)),
    "Neg": lambda c: [-c.gradients[0]],
    "Abs": _pointwise(lambda x, y, c: np.sign(x)),
    "Sqrt": _pointwise(lambda x, y, c: 0.5 / np.maximum(y, 1e-6)),
    "Erf": _pointwise(lambda x, y, c: np.exp(-x * x) * (2 / np.pi**0.5)),
    "Elu": _pointwise(lambda x, y, c: np.where(x > 0, 1, y + c.attributes.get("alpha", 1))),
    "Gelu": _pointwise(_gelu),
    "Mish": _pointwise(_mish),
    "Max": _extreme,
    "Min": _extreme,
    "InstanceNormalization": lambda c: _normalisation(
        c, 2, c.inputs[1].reshape(-1, *[1] * (c.inputs[0].ndim - 2))
    ),
    "LayerNormalization": lambda c: _normalisation(c, c.attributes.get("axis", -1), c.inputs[1]),
    "Sigmoid": _pointwise(lambda x, y, c: y - y * y),
    "Tanh": _pointwise(lambda x, y, c: 1 - y * y),
    "Softplus": _pointwise(lambda x, y, c: -np.expm1(-y)),
    "Relu": _pointwise(lambda x, y, c: y > 0),
    "Clip": _pointwise(lambda x, y, c: x == y),
    "LeakyRelu": _pointwise(_leaky),
    "PRelu": _pointwise(_leaky),
    "HardSigmoid": _pointwise(
        lambda x, y, c: ((y > 0) & (y < 1)) * np.float32(c.attributes.get("alpha", 0.2))
    ),
    "HardSwish": _pointwise(lambda x, y, c: np.where(np.abs(x) < 3, x / 3 + 0.5, x > 0)),
    "BatchNormalization": _pointwise(_batch_norm),
    **dict.fromkeys(("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), _reshaped),
    "Expand": lambda c: c.gradients,
    "Transpose": _transpose,
    "Concat": _concat,
    "Split": lambda c: [np.concatenate(c.gradients, c.attributes.get("axis", 0))],
    "Slice": _slice,
    "Pad": _pad,
    "Gather": _gather,
    "GatherElements": lambda c: _gather_elements(c, c.attributes.get("axis", 0), c.inputs[1]),
    "TopK": lambda c: _gather_elements(c, c.attributes.get("axis", -1), c.outputs[1].astype(int)),
    "Tile": _tile,
    "GridSample": _grid_sample,
    "Where": lambda c: [None, c.gradients[0] * c.inputs[0], c.gradients[0] * ~c.inputs[0]],
    "ScatterND": _scatter,
    "Resize": _resize,
    "MaxPool": lambda c: _pool(c, takes_maximum=True),
    "AveragePool": lambda c: _pool(c, takes_maximum=False),
    "GlobalAveragePool": lambda c: _reduction(c, "mean"),
    "GlobalMaxPool": lambda c: _reduction(c, "max"),
    "ReduceMean": lambda c: _reduction(c, "mean"),
    "ReduceSum": lambda c: _reduction(c, "sum"),
    "ReduceMax": lambda c: _reduction(c, "max"),
    "Softmax": _softmax,
    "MatMul": _matmul,
    "Gemm": _gemm,
}
