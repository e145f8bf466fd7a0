"""Backpropagation through an ONNX graph. ONNX Runtime computes the convolutions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trteval.boxes import Floats
from trteval.model.edit import needed_nodes
from trteval.model.parts import Tensors, open_part
from trteval.model.session import Session
from trteval.model.topology import Topology
from trteval.quantization.derivatives import RULES, Call, attributes_of, summed_to

_OPPOSITES = {"Conv": "ConvTranspose", "ConvTranspose": "Conv"}


class Backward:
    """For inputs like `blank`. No gradient passes the operators in `unknown`."""

    def __init__(self, model: onnx.ModelProto, blank: Tensors, output: str, path: Path) -> None:
        self._topology = topology = Topology(model.graph)
        self._output, self._path, self._varying = output, path, topology.activations
        needed = needed_nodes(topology.nodes, [output])
        self._places = [at for at in needed if topology.nodes[at].output[0] in self._varying]
        nodes = [topology.nodes[at] for at in self._places]
        self.unknown = sorted({node.op_type for node in nodes} - {*RULES, *_OPPOSITES})
        names = dict.fromkeys(
            name for node in nodes for name in (*node.input, *node.output) if name
        )
        constants = {name: topology.constant(name) for name in names}
        self._constants = {name: value for name, value in constants.items() if value is not None}
        computed = [name for name in names if name not in self._constants and name not in blank]
        self._forward = open_part(model, blank, computed, path)
        self._sessions: dict[int, Session] = {}

    def forward(self, image: Tensors) -> Tensors:
        """Every tensor."""
        return self._constants | image | self._forward(image)

    def walk(self, values: Tensors, seed: Floats) -> Iterator[tuple[int, Floats]]:
        """From the output's gradient `seed`, each node's position and its first input's gradient.

        The last node comes first. Its outputs leave `values` once the caller has had it.
        """
        found = {self._output: seed}
        for at in reversed(self._places):
            node = self._topology.nodes[at]
            if node.op_type not in self.unknown and any(name in found for name in node.output):
                outputs = [values[name] for name in node.output]
                call = Call(
                    [values.get(name) for name in node.input],
                    outputs,
                    [
                        found.pop(name) if name in found else np.zeros_like(output)
                        for name, output in zip(node.output, outputs, strict=True)
                    ],
                    attributes_of(node),
                )
                is_conv = node.op_type in _OPPOSITES
                gradients = [self._convolved(at, call)] if is_conv else RULES[node.op_type](call)
                for name, gradient in zip(node.input, gradients, strict=False):
                    if name in self._varying and gradient is not None:
                        gradient = summed_to(gradient, values[name].shape)
                        found[name] = found[name] + gradient if name in found else gradient
                if gradients[0] is not None:
                    yield at, gradients[0]
            for name in node.output:
                values.pop(name, None)

    def _convolved(self, at: int, call: Call) -> Floats:
        gradient = np.ascontiguousarray(call.gradients[0], np.float32)
        if at not in self._sessions:
            model = _opposite(self._topology.nodes[at].op_type, call)
            self._sessions[at] = Session(model, self._path, arena=False)
        return np.asarray(self._sessions[at].run(None, {"x": gradient})[0])


def _opposite(operator: str, call: Call) -> onnx.ModelProto:
    """The graph from the gradient of a convolution's output to that of its input."""
    (source, weights, *_), result = call.inputs, call.outputs[0]
    settings = {k: v for k, v in call.attributes.items() if k in ("dilations", "group", "strides")}
    ones, kernel = [1] * (source.ndim - 2), np.array(weights.shape[2:])
    strides, reach = (
        np.array(settings.get("strides", ones)),
        (kernel - 1) * settings.get("dilations", ones),
    )
    large, small = (source, result) if operator == "Conv" else (result, source)
    # Whatever of the padded input lies beyond the last window gets no gradient.
    padding = (np.array(small.shape[2:]) - 1) * strides + reach + 1 - large.shape[2:]
    before = np.array(call.attributes.get("pads", [*np.maximum(padding, 0) // 2])[: len(ones)])
    after = padding - before
    opposite, pads = _OPPOSITES[operator], [*before, *np.maximum(after, 0)]
    if operator == "Conv" and (strides == 1).all() and (reach >= before).all():
        # A plain convolution with the weights turned about is much quicker.
        groups, spatial = settings.get("group", 1), tuple(range(2, weights.ndim))
        weights = np.flip(weights, spatial).reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        weights = weights.reshape(-1, *weights.shape[2:])
        opposite, pads = "Conv", [*reach - before, *reach - after]
    elif operator == "Conv":
        settings["output_padding"] = np.maximum(-after, 0).tolist()
    node = helper.make_node(opposite, ["x", "w"], ["y"], pads=list(map(int, pads)), **settings)
    graph = helper.make_graph(
        [node],
        "gradient",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, result.shape)],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(np.ascontiguousarray(weights), "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
