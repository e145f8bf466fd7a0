"""How a graph's nodes connect, and where its decode tail begins. Node names are ignored."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import onnx
from onnx import numpy_helper

from trteval.boxes import Floats
from trteval.model.edit import needed_nodes

CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv")
MOVERS = ("Concat", "Flatten", "Identity", "Reshape", "Slice", "Split", "Transpose", "Unsqueeze")
PRODUCTS = ("Gemm", "MatMul")
Q, DQ = "QuantizeLinear", "DequantizeLinear"
_LEAST_WEIGHTS = 64  # a smaller matrix converts boxes
_PLUMBING = ("Transpose", "Reshape", "Cast", Q, DQ)


class Topology:
    """Nodes are known by their position, and a use of a tensor by (position, input slot)."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph, self.nodes = graph, list(graph.node)
        self.producer = {name: at for at, node in enumerate(self.nodes) for name in node.output}
        self.uses: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for at, node in enumerate(self.nodes):
            for slot, name in enumerate(node.input):
                self.uses[name].append((at, slot))
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}

    def made_by(self, tensor: str) -> str | None:
        """The operator that produces `tensor`; None for an input or an initializer."""
        return self.nodes[self.producer[tensor]].op_type if tensor in self.producer else None

    def constant(self, tensor: str) -> Floats | None:
        """The value of an initializer or a Constant, also behind an Identity or a Cast."""
        if tensor in self._initializers:
            return numpy_helper.to_array(self._initializers[tensor])
        if (operator := self.made_by(tensor)) not in ("Constant", "Identity", "Cast"):
            return None
        node = self.nodes[self.producer[tensor]]
        if operator == "Constant":
            value = onnx.helper.get_attribute_value(node.attribute[0])
            return numpy_helper.to_array(value) if node.attribute[0].name == "value" else None
        source = self.constant(node.input[0])
        if source is None or operator == "Identity":
            return source
        to = onnx.helper.get_node_attr_value(node, "to")
        return source.astype(onnx.helper.tensor_dtype_to_np_dtype(to))

    @cached_property
    def activations(self) -> set[str]:
        """The tensors that depend on the image's values, and not only on its shape."""
        found = {value.name for value in self.graph.input} - set(self._initializers)
        for node in self.nodes:
            if node.op_type not in ("Shape", "Size") and found.intersection(node.input):
                found.update(node.output)
        return found

    @cached_property
    def convolutions(self) -> list[int]:
        """Those of the network, without the one that later YOLOs use to decode boxes."""

        def decodes(tensor: str) -> bool:
            while self.made_by(tensor) in _PLUMBING:
                tensor = self.nodes[self.producer[tensor]].input[0]
            return self.made_by(tensor) == "Softmax"

        found = [at for at, node in enumerate(self.nodes) if node.op_type in CONVOLUTIONS]
        return [at for at in found if not decodes(self.nodes[at].input[0])]

    @cached_property
    def linear_layers(self) -> list[int]:
        """The products with a matrix of weights, as a transformer has them."""
        products = (at for at, node in enumerate(self.nodes) if node.op_type in PRODUCTS)
        weights = ((at, self.constant(self.nodes[at].input[1])) for at in products)
        return [
            at
            for at, matrix in weights
            if matrix is not None and matrix.ndim == 2 and matrix.size >= _LEAST_WEIGHTS
        ]

    @property
    def last_convolutions(self) -> list[int]:
        """Those that feed no other."""
        before = (self.convolutions_before(self.nodes[at].input[0]) for at in self.convolutions)
        feeding = set[int]().union(*before)
        return [at for at in self.convolutions if at not in feeding]

    def weights(self, convolution: onnx.NodeProto) -> Floats | None:
        """Give a convolution's weights, also from behind a Q/DQ pair."""
        name = convolution.input[1]
        if self.made_by(name) != DQ:
            return self.constant(name) if convolution.op_type == "Conv" else None
        inputs = self.nodes[self.producer[name]].input
        if self.made_by(inputs[0]) == Q:
            return self.constant(self.nodes[self.producer[inputs[0]]].input[0])
        known = [one.astype(np.float32) for one in map(self.constant, inputs) if one is not None]
        if len(known) < len(inputs):
            return None
        levels, scale, *zero = known
        weights: Floats = ((levels.T - sum(zero)) * scale).T
        return weights

    def operators_before(self, tensor: str) -> set[str]:
        """Those that the image passes through on its way to `tensor`."""
        before = (self.nodes[at] for at in needed_nodes(self.nodes, [tensor]))
        return {node.op_type for node in before if node.output[0] in self.activations}

    @property
    def convolution_names(self) -> list[str]:
        return [self.nodes[at].name or self.nodes[at].output[0] for at in self.convolutions]

    def convolutions_before(self, tensor: str) -> set[int]:
        """The nearest ones upstream."""
        seen, waiting = set(), [tensor]
        while waiting:
            if (at := self.producer.get(waiting.pop())) is not None and at not in seen:
                seen.add(at)
                if at not in self.convolutions:
                    waiting += self.activations.intersection(self.nodes[at].input)
        return seen.intersection(self.convolutions)

    @cached_property
    def body(self) -> set[int]:
        """The convolutions and all that leads to one. The other nodes are the decode tail."""
        outputs = (self.nodes[at].output[0] for at in self.convolutions)
        return set(needed_nodes(self.nodes, outputs))

    @cached_property
    def bulk(self) -> set[int]:
        """The body, and a transformer's linear layers after it. FP16 is for these."""
        return self.body.union(self.linear_layers)

    @cached_property
    def network(self) -> set[int]:
        """The layers with weights, and all that leads to one."""
        return set(needed_nodes(self.nodes, (self.nodes[at].output[0] for at in self.bulk)))
