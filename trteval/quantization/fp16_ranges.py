"""Measure each tensor's range in FP32, to find those that FP16 cannot hold."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from trteval.boxes import Floats
from trteval.model.edit import NodeWriter, copy_of, widen
from trteval.model.graph import tensor_types
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors, open_part
from trteval.model.topology import Topology

FP16_MAX = float(np.finfo(np.float16).max)
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
_HEADROOM = 4  # other images may reach this much higher
_LEAST_STEPS = 256  # of FP16, across a tensor's values. With fewer it is coarser than INT8.
_SMALLEST_STEP = float(np.finfo(np.float16).smallest_subnormal)
_MOST_ERROR = 0.01  # in a constant, where FP16's usual rounding gives 0.0003


class Overflow(NamedTuple):
    tensor: str
    node: str
    peak: float


def unfit_tensors(model: onnx.ModelProto, images: Iterable[Tensors], path: Path) -> dict[str, str]:
    """Say why, for each tensor that would overflow or lose its precision on these images."""
    names = _float_tensors(model)
    reasons = map(_why_unfit, *_extremes(model, names, images, path).T)
    return {name: reason for name, reason in zip(names, reasons, strict=False) if reason}


def why_unfit_constant(value: Floats) -> str | None:
    finite = value[np.isfinite(value)].astype(np.float64)
    if (peak := np.abs(finite).max(initial=0)) > FP16_MAX:
        return f"holds {peak:.3g}"
    error = np.linalg.norm(finite.astype(np.float16) - finite)
    return f"holds only {peak:.3g}" if error > _MOST_ERROR * np.linalg.norm(finite) else None


def first_overflow(file: OnnxFile, image: Tensors) -> Overflow | None:
    """Find it among a graph's FP16 tensors or, if it has none, among those that FP16 is for."""
    graph = Topology(file.proto.graph)
    types = tensor_types(file.proto)
    half = [name for name in graph.producer if types.get(name) == TensorProto.FLOAT16]
    names = [name for name in half if name in graph.activations]
    if not (names or file.precision == "int8"):
        names = _float_tensors(file.proto)
    widen((wide := copy_of(file.proto)).graph)
    for name, ends in zip(names, _extremes(wide, names, [image], file.path), strict=False):
        if not (peak := float(np.abs(ends).max())) <= FP16_MAX:
            return Overflow(name, _maker(graph, name), peak)
    return None


def first_not_finite(file: OnnxFile, image: Tensors) -> Overflow | None:
    """Find it with FP16's rounding, by which a tiny value becomes 0 and then gives 0/0."""
    graph, types = Topology(file.proto.graph), tensor_types(file.proto)
    names = [n for n in graph.producer if n in graph.activations and types.get(n) in _FLOATS]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(file.input.type.tensor_type.elem_type)
    image = {name: values.astype(dtype) for name, values in image.items()}
    found = open_part(file.proto, image, names, file.path)(image)
    name = next((one for one in names if not np.isfinite(found[one]).all()), None)
    return Overflow(name, _maker(graph, name), np.nan) if name else None


def _maker(graph: Topology, tensor: str) -> str:
    node = graph.nodes[graph.producer[tensor]]
    return f"the {node.op_type} {node.name}".strip()


def _why_unfit(low: float, high: float) -> str | None:
    peak = max(abs(low), abs(high))
    if peak > FP16_MAX / _HEADROOM:
        return f"reaches {peak:.3g}"
    if 0 < peak < _LEAST_STEPS * _SMALLEST_STEP:
        return f"reaches only {peak:.3g}"
    if 0 < high - low < _LEAST_STEPS * float(np.spacing(np.float16(peak))):
        return f"varies only from {low:.5g} to {high:.5g}"
    return None


def _float_tensors(model: onnx.ModelProto) -> list[str]:
    """List, in their order, the computed tensors that the nodes for FP16 read or write."""
    graph, types = Topology(model.graph), tensor_types(model)
    nodes = [graph.nodes[at] for at in graph.bulk]
    touched = {name for node in nodes for name in (*node.input, *node.output)} & graph.activations
    return [
        name for name in graph.producer if name in touched and types.get(name) == TensorProto.FLOAT
    ]


def _extremes(
    model: onnx.ModelProto, names: Sequence[str], images: Iterable[Tensors], path: Path
) -> Floats:
    """Give each tensor's least and greatest value. The graph reduces them, to spare memory."""
    images = list(images)
    if not (names and images):
        return np.zeros((0, 2))
    measured = copy_of(model)
    writer = NodeWriter(measured.graph, "range")
    ends = [
        writer.node(one, name, keepdims=0) for name in names for one in ("ReduceMin", "ReduceMax")
    ]
    run = open_part(measured, images[0], ends, path)
    found = np.array([list(run(image).values()) for image in images], float)
    return np.column_stack([found[:, ::2].min(0), found[:, 1::2].max(0)])
