"""Find out how a graph takes its pixels, by showing plain colours to what precedes its network.

The network itself, from its first convolution on, is taken to want its family's usual input.
"""

from dataclasses import replace

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.data.images.input_format import STANDARD, InputFormat, image_shape
from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.model.edit import widen
from trteval.model.inputs import declared_shape
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import cut_part
from trteval.model.session import Session
from trteval.model.topology import DQ, Q, Topology
from trteval.settings.runtime import DEFAULT_SIDE

_ROUNDING = (Q, DQ, "DynamicQuantizeLinear")
_REVERSES: dict[tuple[int, ...], bool] = {(0, 1, 2): False, (2, 1, 0): True}
_BETWEEN_RANGES = 16  # a divisor or a mean above this is meant for values up to 255
# The longest first filter of a trained YOLOv5 has a norm of 2 to 20, and under 0.1 when a division
# by 255 is folded into it.
_LEAST_GAIN = 0.25
_TOLERANCE = 0.02
_A_MEAN = 0.2  # the least share of white that counts as a mean being taken off
_IN_DOUBT = "its graph prepares its input in a way that was not recognised"


def find_input_format(model: OnnxFile, usual: InputFormat) -> InputFormat:
    """Leave out of the `usual` input whatever the graph does by itself."""
    graph = Topology(model.proto.graph)
    convolutions = (graph.nodes[at] for at in graph.convolutions)
    first = next((one for one in convolutions if not _mixes_colours(graph, one)), None)
    if first is None or first.input[0] not in graph.activations:
        return usual
    in_doubt = replace(usual, evidence=_IN_DOUBT)
    try:
        black, *primaries, dim, bright = _responses(model, graph, first.input[0])
    except InputError:  # a plugin, which only TensorRT runs
        return in_doubt
    slopes = np.column_stack(primaries) - black[:, None]
    slope, total = np.abs(slopes).max(1), slopes.sum(1)
    reverses = _REVERSES.get(tuple(dict.fromkeys(np.abs(slopes).argmax(1).tolist())))
    if reverses is None or not (total.all() and np.allclose(total, slope, _TOLERANCE, atol=0)):
        return in_doubt

    divisor, mean = 1 / slope.mean(), -(black / slope).mean()
    maximum, scaling = _range(divisor, mean, usual, _gain(graph, first))
    grey, level = (bright, 128) if maximum == 255 else (dim, 0.5)
    if not np.allclose(grey - black, level * slope, rtol=_TOLERANCE, atol=0):
        return in_doubt
    if usual.is_normalised and (scaling or mean > _A_MEAN):
        usual = usual.unnormalised()
        scaling = scaling or "takes a mean off the input"
    steps = " and ".join(filter(None, ["reverses the channels" * reverses, scaling]))
    return replace(
        usual,
        channels=usual.channels[::-1] if reverses else usual.channels,
        maximum=maximum,
        evidence=steps and f"its graph {steps}",
    )


def _range(divisor: float, mean: float, usual: InputFormat, gain: float) -> tuple[int, str]:
    """Give the value of white, and what the graph does to need another than the usual one."""
    if usual.maximum == 255:
        multiplies = divisor < 1 / _BETWEEN_RANGES
        return (1, f"multiplies the input by {1 / divisor:.4g}") if multiplies else (255, "")
    if divisor > _BETWEEN_RANGES:
        return 255, f"divides the input by {divisor:.4g}"
    if mean > _BETWEEN_RANGES:
        return 255, f"takes {mean:.4g} off the input"
    if usual == STANDARD and 0 < gain / divisor < _LEAST_GAIN:
        return 255, "has first weights as small as if they held a division by 255"
    return 1, ""


def _responses(model: OnnxFile, graph: Topology, tensor: str) -> Floats:
    """Each channel of `tensor`, for black, red, green, blue, and the grey of either range."""
    colours = np.array([[0] * 3, *np.eye(3), [0.5] * 3, [128] * 3], np.float32)
    if graph.operators_before(tensor) <= {"Cast", "Identity", *_ROUNDING}:
        return colours
    name = model.input.name
    usual = image_shape(1, Size(DEFAULT_SIDE, DEFAULT_SIDE), model.channels_last)
    shape = [side or other for side, other in zip(declared_shape(model.input), usual, strict=True)]
    image = np.empty(shape, np.float32)
    part = cut_part(model.proto, {name: image}, [tensor])
    widen(part.graph)
    for node in part.graph.node:
        if node.op_type in _ROUNDING and node.input[0] in graph.activations:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output[:1]))
    session, responses = Session(part, model.path, threads=1), []
    for colour in colours:
        image[:] = colour if model.channels_last else colour[:, None, None]
        planes = session.run(None, {name: image})[0][0]
        responses.append(np.median(planes.reshape(len(planes), -1), 1))  # not the padding's
    return np.array(responses, np.float64)


def _mixes_colours(graph: Topology, convolution: onnx.NodeProto) -> bool:
    weights = graph.weights(convolution)
    return weights is not None and weights.shape in ((3, 3, 1, 1), (3, 1, 1, 1))


def _gain(graph: Topology, convolution: onnx.NodeProto) -> float:
    """The norm of its longest filter. 0 if that is unknown, or if the next step scales it."""
    readers = (graph.nodes[at] for at, _ in graph.uses[convolution.output[0]])
    is_scaled = any(
        "Norm" in node.op_type
        or (node.op_type in ("Mul", "Div", "Sub") and not graph.activations.issuperset(node.input))
        for node in readers
    )
    if is_scaled or (weights := graph.weights(convolution)) is None:
        return 0
    return float(np.linalg.norm(weights.reshape(len(weights), -1).astype(np.float64), axis=1).max())
