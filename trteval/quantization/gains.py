"""Even out the channels of a convolution's input, so that one INT8 scale suits all of them.

Their ranges can differ a hundredfold. A Mul before the Q turns the quiet channels up, and the
weights turn them down again. A depthwise convolution's weights have a scale for each channel, so
they can take all of that. Any other's become coarser, so they take half, as in SmoothQuant (Xiao
et al., 2023), and only where a few channels are far louder than the rest.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trteval.boxes import Floats
from trteval.model.edit import copy_of, drop_unused, set_nodes
from trteval.model.parts import Tensors, open_part
from trteval.quantization.derivatives import attributes_of
from trteval.quantization.layout import Conv, Layout

Gains: TypeAlias = Mapping[str, Sequence[float]]  # for each channel, by the convolution's output

_HEADROOM = 1.5  # a channel may reach this much higher on other images
_MOST_GAIN = 256
_OUTLIER = 8  # times the median channel's peak


def can_take_gains(layout: Layout) -> dict[str, int]:
    """Give the number of input channels, by each such convolution's output."""
    found = {}
    for conv in (one for one in layout.convs if one.weights.ndim == 4):
        groups = attributes_of(layout.topology.nodes[conv.at]).get("group", 1)
        is_only_reader = len(layout.topology.uses[conv.input]) == 1
        if conv.weights.shape[:2] == (groups, 1) and groups > 3:
            found[conv.output] = groups
        elif groups == 1 and conv.weights.shape[1] > 3 and is_only_reader:
            found[conv.output] = conv.weights.shape[1]
    return found


def measure_gains(
    layout: Layout, blank: Tensors, images: Iterable[Tensors], path: Path
) -> dict[str, list[float]]:
    able = can_take_gains(layout)
    if not (convs := [conv for conv in layout.convs if conv.output in able]):
        return {}
    run = open_part(layout.model, blank, list(dict.fromkeys(conv.input for conv in convs)), path)
    peaks: dict[str, Floats] = {}
    for image in images:
        for name, values in run(image).items():
            peaks[name] = np.fmax(peaks.get(name, 0), np.abs(values).max((0, 2, 3)))
    gains = ((conv.output, _gains(conv, peaks[conv.input])) for conv in convs)
    return {name: one.tolist() for name, one in gains if one is not None}


def _gains(conv: Conv, peaks: Floats) -> Floats | None:
    """They are exact in FP16, so that both bases round alike."""
    loudest = np.nan_to_num(peaks.max(), posinf=0) or 1
    gains = loudest / np.clip(_HEADROOM * peaks, loudest / _MOST_GAIN, loudest)
    if conv.weights.shape[1] == 1:
        return np.asarray(gains, np.float16)
    has_outliers = loudest > _OUTLIER * np.median(peaks) > 0
    return np.asarray(np.sqrt(gains), np.float16) if has_outliers else None


def with_gains(layout: Layout, gains: Gains) -> onnx.ModelProto:
    model = copy_of(layout.model)
    graph, nodes = model.graph, []
    for node in graph.node:
        if (name := node.output[0]) in gains:
            factors = np.array(gains[name], np.float32).reshape(-1, 1, 1)
            graph.initializer.append(numpy_helper.from_array(factors, f"{name}/gains"))
            operands = [node.input[0], f"{name}/gains"]
            nodes.append(helper.make_node("Mul", operands, [f"{name}/evened"], f"{name}/Mul"))
            node.input[0] = f"{name}/evened"
            _scale_weights(graph, node.input[1], 1 / factors)
        nodes.append(node)
    set_nodes(graph, nodes)
    return model


def drop_idle_gains(graph: onnx.GraphProto, gains: Gains | None) -> None:
    """Take the Mul away again from each convolution that stayed in float."""
    if not gains:
        return
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Mul"}
    for node in graph.node:
        if (name := node.output[0]) in gains and node.input[0] == f"{name}/evened":
            node.input[0] = sources[node.input[0]]
            _scale_weights(graph, node.input[1], np.array(gains[name], "f4").reshape(-1, 1, 1))
    drop_unused(graph)


def _scale_weights(graph: onnx.GraphProto, name: str, factors: Floats) -> None:
    tensor = next(one for one in graph.initializer if one.name == name)
    weights = numpy_helper.to_array(tensor)
    is_depthwise = weights.shape[1] == 1
    scaled = weights * (factors[..., None] if is_depthwise else factors)
    tensor.CopyFrom(numpy_helper.from_array(scaled, name))
