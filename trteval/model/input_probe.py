"""Find out how a graph takes its pixels, by showing plain colours to what precedes its network.

The network itself, from its first convolution on, is taken to want RGB and values of about 1.
"""

from dataclasses import replace

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.data.images.input_format import STANDARD, InputFormat
from trteval.errors import InputError
from trteval.model.edit import needed_nodes, widen
from trteval.model.onnx_file import OnnxFile, declared_shape
from trteval.model.parts import cut_part
from trteval.model.session import Session
from trteval.model.topology import DQ, Q, Topology
from trteval.settings.data import Preprocessing
from trteval.settings.runtime import DEFAULT_SIDE

_ROUNDING = (Q, DQ, "DynamicQuantizeLinear")
_ORDERS: dict[tuple[int, ...], str] = {(0, 1, 2): "rgb", (2, 1, 0): "bgr"}
_BETWEEN_RANGES = 16  # a divisor or a mean above this is meant for values up to 255
# The longest first filter of a trained YOLOv5 has a norm of 2 to 20, and under 0.1 when a division
# by 255 is folded into it.
_LEAST_GAIN = 0.25
_TOLERANCE = 0.02
_IN_DOUBT = InputFormat(evidence="its graph prepares its input in a way that was not recognised")


def input_to_remember(model: OnnxFile, how: Preprocessing) -> InputFormat | None:
    """Give the input that a conversion of this model must record, since its graph hides it."""
    remembered = model.provenance.input if model.provenance else None
    if not (how.channels or how.input_max):
        return remembered
    found = find_input_format(model)
    wanted = replace(found.overridden(how), evidence="")
    return wanted if remembered or str(wanted) != str(found) else None


def find_input_format(model: OnnxFile) -> InputFormat:
    if model.provenance and model.provenance.input:
        return model.provenance.input
    graph = Topology(model.proto.graph)
    convolutions = (graph.nodes[at] for at in graph.convolutions)
    first = next((one for one in convolutions if not _mixes_colours(graph, one)), None)
    if first is None or first.input[0] not in graph.activations:
        return STANDARD
    try:
        black, *primaries, dim, bright = _responses(model, graph, first.input[0])
    except InputError:  # a plugin, which only TensorRT runs
        return _IN_DOUBT
    slopes = np.column_stack(primaries) - black[:, None]
    slope, total = np.abs(slopes).max(1), slopes.sum(1)
    order = _ORDERS.get(tuple(dict.fromkeys(np.abs(slopes).argmax(1).tolist())))
    if not (order and total.all() and np.allclose(total, slope, rtol=_TOLERANCE, atol=0)):
        return _IN_DOUBT

    divisor, mean, scaling = 1 / slope.mean(), -(black / slope).mean(), ""
    if divisor > _BETWEEN_RANGES:
        scaling = f"divides the input by {divisor:.4g}"
    elif mean > _BETWEEN_RANGES:
        scaling = f"takes {mean:.4g} off the input"
    elif 0 < _gain(graph, first) / divisor < _LEAST_GAIN:
        scaling = "has first weights as small as if they held a division by 255"
    grey, level = (bright, 128) if scaling else (dim, 0.5)
    if not np.allclose(grey - black, level * slope, rtol=_TOLERANCE, atol=0):
        return _IN_DOUBT
    steps = " and ".join(filter(None, ["reverses the channels" * (order == "bgr"), scaling]))
    return InputFormat(order, 255 if scaling else 1, steps and f"its graph {steps}")


def _responses(model: OnnxFile, graph: Topology, tensor: str) -> Floats:
    """Each channel of `tensor`, for black, red, green, blue, and the grey of either range."""
    colours = np.array([[0] * 3, *np.eye(3), [0.5] * 3, [128] * 3], np.float32)
    before = (graph.nodes[at] for at in needed_nodes(graph.nodes, [tensor]))
    steps = {node.op_type for node in before if node.output[0] in graph.activations}
    if steps <= {"Cast", "Identity", *_ROUNDING}:
        return colours
    name, usual = model.input.name, (1, 3, DEFAULT_SIDE, DEFAULT_SIDE)
    shape = [side or other for side, other in zip(declared_shape(model.input), usual, strict=True)]
    image = np.empty(shape, np.float32)
    part = cut_part(model.proto, {name: image}, [tensor])
    widen(part.graph)
    for node in part.graph.node:
        if node.op_type in _ROUNDING and node.input[0] in graph.activations:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output[:1]))
    session, responses = Session(part, model.path, threads=1), []
    for colour in colours:
        image[:] = colour[:, None, None]
        planes = session.run(None, {name: image})[0][0]
        responses.append(np.median(planes.reshape(len(planes), -1), 1))  # not the padding's
    return np.array(responses, np.float64)


def _weights(graph: Topology, convolution: onnx.NodeProto) -> Floats | None:
    name = convolution.input[1]
    if graph.made_by(name) != DQ:
        return graph.constant(name) if convolution.op_type == "Conv" else None
    inputs = graph.nodes[graph.producer[name]].input
    if graph.made_by(inputs[0]) == Q:
        return graph.constant(graph.nodes[graph.producer[inputs[0]]].input[0])
    known = [one.astype(np.float32) for one in map(graph.constant, inputs) if one is not None]
    if len(known) < len(inputs):
        return None
    levels, scale, *zero = known
    weights: Floats = ((levels.T - sum(zero)) * scale).T
    return weights


def _mixes_colours(graph: Topology, convolution: onnx.NodeProto) -> bool:
    weights = _weights(graph, convolution)
    return weights is not None and weights.shape in ((3, 3, 1, 1), (3, 1, 1, 1))


def _gain(graph: Topology, convolution: onnx.NodeProto) -> float:
    """The norm of its longest filter. 0 if that is unknown, or if the next step scales it."""
    readers = (graph.nodes[at] for at, _ in graph.uses[convolution.output[0]])
    is_scaled = any(
        "Norm" in node.op_type
        or (node.op_type in ("Mul", "Div", "Sub") and not graph.activations.issuperset(node.input))
        for node in readers
    )
    if is_scaled or (weights := _weights(graph, convolution)) is None:
        return 0
    return float(np.linalg.norm(weights.reshape(len(weights), -1).astype(np.float64), axis=1).max())
