"""Even out the channels of a depthwise convolution's input, so that one INT8 scale suits all.

Their ranges can differ a hundredfold, and each output reads only one of them. A Mul before the Q
turns the quiet channels up, and the weights turn them down again. That is exact, since the weights
have a scale for each channel.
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


def depthwise_convs(layout: Layout) -> list[Conv]:
    def is_depthwise(conv: Conv) -> bool:
        groups = attributes_of(layout.topology.nodes[conv.at]).get("group", 1)
        return bool(conv.weights.shape[:2] == (groups, 1) and conv.weights.ndim == 4 and groups > 3)

    return list(filter(is_depthwise, layout.convs))


def measure_gains(
    layout: Layout, blank: Tensors, images: Iterable[Tensors], path: Path
) -> dict[str, list[float]]:
    if not (convs := depthwise_convs(layout)):
        return {}
    run = open_part(layout.model, blank, list(dict.fromkeys(conv.input for conv in convs)), path)
    peaks: dict[str, Floats] = {}
    for image in images:
        for name, values in run(image).items():
            peaks[name] = np.fmax(peaks.get(name, 0), np.abs(values).max((0, 2, 3)))
    return {conv.output: _gains(peaks[conv.input]).tolist() for conv in convs}


def _gains(peaks: Floats) -> Floats:
    """They are exact in FP16, so that both bases round alike."""
    loudest = np.nan_to_num(peaks.max(), posinf=0) or 1
    return np.asarray(
        loudest / np.clip(_HEADROOM * peaks, loudest / _MOST_GAIN, loudest), np.float16
    )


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


def drop_idle_gains(graph: onnx.GraphProto, gains: Gains) -> None:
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
    tensor.CopyFrom(
        numpy_helper.from_array(numpy_helper.to_array(tensor) * factors[..., None], name)
    )
