"""Which tensors INT8 touches: the scales that are shared, and the uses that get a Q/DQ pair."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import onnx

from trteval.boxes import Floats
from trteval.model.edit import needed_nodes
from trteval.model.topology import Topology


@dataclass(frozen=True, eq=False)
class Conv:
    """`at` is its position among the nodes."""

    at: int
    name: str
    input: str
    output: str
    weights: Floats
    bias: Floats


class Layout:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.topology = topology = Topology(model.graph)
        self.convs = [self._conv(at) for at in topology.convolutions]
        self._movers = [at for at in sorted(topology.body) if _only_moves(topology.nodes[at])]
        self.scale_groups = self._scale_groups()
        self._skips = self._residual_skips()

    @cached_property
    def last_convs(self) -> list[Conv]:
        """Those that give the output."""
        last = self.topology.last_convolutions
        return [conv for conv in self.convs if conv.at in last]

    def quantised_uses(self, int8: Collection[int]) -> set[tuple[int, int]]:
        topology = self.topology
        uses = {(at, 0) for at in int8}
        # TensorRT fuses a residual Add into its branch's convolution only if the skip is INT8 too.
        uses |= {use for use, branch in self._skips.items() if all(at in int8 for at in branch)}
        # Where all that a Concat gives is quantised, its inputs are, so their producers can write
        # INT8 straight into its buffer. With one shared scale, that changes no value.
        implied = set(uses)
        for at in reversed(self._movers):
            if implied.issuperset(topology.uses[topology.nodes[at].output[0]]):
                for slot, name in self._data_inputs(at):
                    implied.add((at, slot))
                    if topology.producer.get(name) not in self._movers:
                        uses.add((at, slot))
        return uses

    def _conv(self, at: int) -> Conv:
        node = self.topology.nodes[at]
        weights, bias = map(self.topology.constant, node.input[1:])
        assert weights is not None and bias is not None
        output = node.output[0]
        return Conv(at, node.name or output, node.input[0], output, weights, bias)

    def _data_inputs(self, at: int) -> list[tuple[int, str]]:
        inputs = enumerate(self.topology.nodes[at].input)
        return [(slot, name) for slot, name in inputs if name in self.topology.activations]

    def _scale_groups(self) -> list[list[str]]:
        """Tensors that hold the same values share a scale; else an engine must rescale between."""
        group_of = {conv.input: [conv.input] for conv in self.convs}
        for at in self._movers:
            names = [self.topology.nodes[at].output[0], *(n for _, n in self._data_inputs(at))]
            merged = list(dict.fromkeys(m for name in names for m in group_of.get(name, [name])))
            group_of.update(dict.fromkeys(merged, merged))
        groups = {id(group_of[conv.input]): group_of[conv.input] for conv in self.convs}
        return list(groups.values())

    def _residual_skips(self) -> dict[tuple[int, int], list[int]]:
        """Each skip into an Add, with the first and last convolution of the branch beside it."""
        topology, skips = self.topology, {}
        for at in sorted(topology.body):
            inputs = self._data_inputs(at)
            if topology.nodes[at].op_type != "Add" or len(inputs) != 2:
                continue
            for (slot, skip), (_, other) in (inputs, inputs[::-1]):
                upstream = needed_nodes(topology.nodes, [other])
                first = [c.at for c in self.convs if c.input == skip and c.at in upstream]
                if first:
                    skips[at, slot] = [*first, *topology.convolutions_before(other)]
        return skips


def _only_moves(node: onnx.NodeProto) -> bool:
    """Whether quantising before the node and after it come to the same."""
    if node.op_type == "Resize":
        return all(a.s == b"nearest" for a in node.attribute if a.name == "mode")
    return node.op_type in ("Concat", "MaxPool")
