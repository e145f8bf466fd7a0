"""Estimate an engine's time from its multiply-adds and the bytes that it moves.

The constants are round figures for a small GPU. No engine has confirmed them, so every figure from
here is called an estimate, until `corrected` has put a device's own times in their place.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from trteval.backends.layer_times import LayerTime
from trteval.boxes import Floats
from trteval.model.parts import Tensors, open_part
from trteval.model.topology import PRODUCTS, Topology

Choices: TypeAlias = NDArray[np.bool_]  # the last axis says which convolutions are in INT8

# The unit of time is that of moving one byte.
_BYTES = {"int8": 1, "fp16": 2, "fp32": 4}
_MACS_FOR_A_BYTE = {"int8": 80, "fp16": 40, "fp32": 10}  # FP32 has no tensor cores with TF32 off
_LAUNCH = 350_000
_TAIL_BYTES = 3 * 4  # the decode tail passes about three times over each FP32 output


@dataclass(frozen=True)
class CostModel:
    """Arrays have an entry for each of `places`, the convolutions' positions among the nodes.

    `links` pairs each convolution's index with those of its readers. `rest` is the time of all that
    is neither a convolution nor a border, with none and with all of them in INT8. `other_macs` are
    those of the matrix products, which stay in float.
    """

    places: list[int]
    names: list[str]
    links: NDArray[np.intp]
    macs: Floats
    outputs: Floats
    times: dict[str, Floats]
    byte_time: float
    rest: tuple[float, float]
    other_macs: float = 0

    @classmethod
    def of(cls, model: onnx.ModelProto, blank: Tensors, path: Path) -> "CostModel":
        """For a float or a Q/DQ graph, at the size of `blank`."""
        topology = Topology(model.graph)
        places = topology.convolutions
        nodes = [topology.nodes[at] for at in places]
        products = [
            node
            for at, node in enumerate(topology.nodes)
            if node.op_type in PRODUCTS and at in topology.network
        ]
        names = dict.fromkeys(name for node in nodes for name in (*node.input[:2], node.output[0]))
        names |= dict.fromkeys(
            name for node in products for name in (node.input[0], node.output[0])
        )
        arrays = {name: blank.get(name, topology.constant(name)) for name in names}
        missing = [name for name, array in arrays.items() if array is None]
        arrays |= open_part(model, blank, missing, path)(blank)
        shapes = {name: np.shape(array) for name, array in arrays.items() if array is not None}
        inputs, weights, outputs = np.array(
            [
                [
                    math.prod(shapes[node.input[0]][1:]),
                    math.prod(shapes[node.input[1]]),
                    math.prod(shapes[node.output[0]][1:]),
                ]
                for node in nodes
            ],
            float,
        ).T
        macs = weights * outputs / [shapes[node.output[0]][1] for node in nodes]
        links = [
            (places.index(source), reader)
            for reader, node in enumerate(nodes)
            for source in sorted(topology.convolutions_before(node.input[0]))
        ]
        is_last = ~np.isin(np.arange(len(nodes)), [source for source, _ in links])
        times = {
            kind: _LAUNCH
            + macs / _MACS_FOR_A_BYTE[kind]
            + (inputs + weights) * size
            + outputs * np.where(is_last, max(size, 2), size)
            for kind, size in _BYTES.items()
        }
        images = len(next(iter(blank.values())))
        other = (
            sum(math.prod(shapes[n.output[0]]) * shapes[n.input[0]][-1] for n in products) / images
        )
        tail = _TAIL_BYTES * float(outputs[is_last].sum()) + other / _MACS_FOR_A_BYTE["fp16"]
        labels = topology.convolution_names
        pairs = np.array(links, np.intp).reshape(-1, 2)
        return cls(places, labels, pairs, macs, outputs, times, 1.0, (tail, tail), other)

    def choice(self, int8: Collection[int]) -> Choices:
        return np.isin(self.places, list(int8))

    def share(self, choices: Choices) -> Floats:
        """Of the multiply-adds, in INT8."""
        return np.asarray(choices @ self.macs / (self.macs.sum() + self.other_macs))

    def borders(self, choices: Choices) -> NDArray[np.intp]:
        """The links between a float and an INT8 convolution."""
        return np.asarray(self._crossed(choices).sum(-1))

    def border_bytes(self, choices: Choices, base: str = "fp16") -> Floats:
        """Read in one type and written in the other, once for each tensor."""
        return np.asarray(self._reformatted(choices) @ self.outputs * (1 + _BYTES[base]))

    def time(self, choices: Choices, base: str = "fp16") -> Floats:
        """Against an engine that is FP16 throughout."""
        own = choices @ self.times["int8"] + ~choices @ self.times[base]
        borders = self.border_bytes(choices, base) + _LAUNCH * self._reformatted(choices).sum(-1)
        rest = np.interp(choices.mean(-1), (0, 1), self.rest)
        fp16 = self.times["fp16"].sum() + self.rest[0]
        return np.asarray((own + borders * self.byte_time + rest) / fp16)

    def corrected(self, fp16: Sequence[LayerTime], int8: Sequence[LayerTime]) -> "CostModel | None":
        """With the profiles of an FP16 and an INT8 engine. None if they name too few layers."""
        times, rest = {}, []
        for kind, layers in (("fp16", fp16), ("int8", int8)):
            guess, measured = self.times[kind], np.zeros(len(self.names))
            for layer in (one for one in layers if not one.reformat):
                inside = np.isin(self.names, [*layer.nodes, *re.split(r" \+ | \|\| ", layer.name)])
                measured[inside] += layer.ms * guess[inside] / guess[inside].sum()
            if (named := measured > 0).mean() < 0.5:
                return None
            times[kind] = np.where(named, measured, guess * measured.sum() / guess[named].sum())
            rest.append(max(sum(layer.ms for layer in layers) - times[kind].sum(), 0))
        scale = times["fp16"] / self.times["fp16"]
        times["fp32"] = self.times["fp32"] * scale
        byte_time = self.byte_time * float(np.median(scale))
        return replace(self, times=times, byte_time=byte_time, rest=(rest[0], rest[1]))

    def _crossed(self, choices: Choices) -> Choices:
        return np.asarray(choices[..., self.links[:, 0]] != choices[..., self.links[:, 1]])

    def _reformatted(self, choices: Choices) -> Choices:
        sources = self.links[:, :1] == np.arange(len(self.names))
        return np.asarray(self._crossed(choices) @ sources.astype(np.float32) > 0)
