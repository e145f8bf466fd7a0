"""What the builder makes of a graph: the layers that it reports, and the graph that then runs."""

import numpy as np
from onnx import numpy_helper

from trteval.model.edit import copy_of
from trteval.model.topology import Topology

from ._base import _RTX, _fault

_ON_THE_GPU = 3  # the last convolutions, when the others are on the DLA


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
    if _fault("wrong layer"):  # two channels of one convolution change places
        at = topology.convolutions[len(topology.convolutions) // 8]
        name = topology.nodes[at].input[1].removesuffix("/restored")
        _change(model, {name}, lambda weights: weights[[1, 0, *range(2, len(weights))]])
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
