"""What the builder makes of a graph: the layers that it reports, and the graph that then runs."""

import os
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

from trteval.model.edit import copy_of
from trteval.model.session import Session
from trteval.model.topology import Topology

from ._base import _RTX, _fault

_ON_THE_GPU = 3  # the last convolutions, when the others are on the DLA


def executor(model):
    """ONNX Runtime, or OpenVINO if DOUBLE_COMPILER asks for a real compiler."""
    if not (compiler := os.environ.get("DOUBLE_COMPILER")):
        return Session(model, Path("engine"))
    from tests.emulator.openvino_engine import OpenVinoEngine

    return OpenVinoEngine(model, unsigned=compiler == "openvino-uint8")


def real_layers(model, shape, float_precision):
    """Give the kernels that a real compiler makes, or None without one."""
    if not os.environ.get("DOUBLE_COMPILER"):
        return None
    image, *sizes = (value.name for value in model.graph.input)
    (engine := executor(model)).compile({image: shape} | dict.fromkeys(sizes, (shape[0], 2)))
    return [layer for layer, _ in engine.layers(float_precision)]


def layers_of(convolutions, on_dla):
    """Each as [name, precision, type, ONNX nodes]."""
    kind = "runtime_fusion" if _RTX else "CaskConvolution"
    layers = [[name, precision, kind, [name]] for name, precision in convolutions]
    if on_dla:
        moved = layers[: max(len(layers) - _ON_THE_GPU, 1)]
        part = f"{{ForeignNode[{moved[0][0]}...{moved[-1][0]}]}}"
        precision = moved[0][1]
        return [
            ["images to nvm", "FP32", "Reformat", []],
            [part, precision, "DLA", []],
            *layers[len(moved) :],
        ]
    return [["Reformatting CopyNode", "FP16", "Reformat", []], *layers, ["shape", "", "NoOp", []]]


def compiled(graph):
    model = copy_of(graph)
    topology = Topology(model.graph)
    wrong = os.environ.get("DOUBLE_WRONG_LAYER")  # a convolution's name, which a prefix may lack
    if _fault("wrong layer"):
        wrong = topology.convolution_names[len(topology.convolutions) // 8]
    needs = os.environ.get("DOUBLE_ONLY_WITH", wrong)  # a node without which it is built right
    if (
        wrong in topology.convolution_names
        and needs in [x.output[0] for x in topology.nodes] + topology.convolution_names
    ):  # two of its channels change places
        node = topology.nodes[topology.convolutions[topology.convolution_names.index(wrong)]]
        if node.input[1].endswith("/restored") or not _fault("only in INT8"):
            name = node.input[1].removesuffix("/restored")
            _change(model, {name}, lambda weights: weights[[1, 0, *range(2, len(weights))]])
    if _fault("wrong tail") and len(topology.body) < len(topology.nodes):  # no prefix has a tail
        last = topology.nodes[-1]
        output, last.output[0] = last.output[0], "before the fault"
        model.graph.initializer.append(numpy_helper.from_array(np.float32(0.8), "less"))
        model.graph.node.append(helper.make_node("Mul", [last.output[0], "less"], [output]))
    if _fault("other rounding"):  # as sums in another order give: each bias moves by its last bit
        random = np.random.default_rng(0)
        biases = {name for at in topology.convolutions for name in topology.nodes[at].input[2:]}
        ends = np.array([-np.inf, np.inf])
        _change(
            model, biases, lambda b: np.nextafter(b, random.choice(ends, b.shape).astype(b.dtype))
        )
    return model


def _change(model, names, change):
    tensors = [tensor for tensor in model.graph.initializer if tensor.name in names]
    assert tensors
    for tensor in tensors:
        tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), tensor.name))
