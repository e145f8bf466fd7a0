"""The time of each layer, from the runtime's own profiler."""

import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import onnx

from trteval.engine.layers import Layer
from trteval.model.detector import Precision
from trteval.model.edit import copy_of, widen
from trteval.model.graph import conv_precisions, tensor_types
from trteval.model.onnx_file import OnnxFile
from trteval.model.session import Session
from trteval.model.topology import DQ, Q

RUNS = 20
_REFORMATS = ("Cast", "ReorderInput", "ReorderOutput", Q, DQ)
_EVENT = "_kernel_time"


@dataclass(frozen=True)
class LayerTime:
    """`ms` is the median for one batch. `nodes` are the ONNX nodes in it, where they are known."""

    name: str
    ms: float
    precision: Precision | None
    type: str = ""
    reformat: bool = False
    nodes: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        """A generated kernel's own name says little, so its first node follows."""
        is_generated = self.name.startswith("__myl") and self.nodes
        return f"{self.name[:40]} ({self.nodes[0]})" if is_generated else self.name


def engine_times(reports: Iterable[tuple[str, float]], layers: Sequence[Layer]) -> list[LayerTime]:
    """From what TensorRT's profiler reported in RUNS runs."""
    known, times = {layer.name: layer for layer in layers}, []
    for name, ms in _medians(reports).items():
        layer = known.get(name, Layer(name, "", None))
        if layer.is_kernel:
            times.append(
                LayerTime(name, ms, layer.precision, layer.type, layer.is_reformat, layer.nodes)
            )
    return times


def graph_times(model: OnnxFile, inputs: dict[str, Any], threads: int) -> list[LayerTime]:
    """On the CPU, after ONNX Runtime's own fusions. Precisions are those that it simulates.

    FP16 is timed as FP32, since the casts that simulate its rounding are no part of the model.
    """
    widen((wide := copy_of(model.proto)).graph)
    with tempfile.TemporaryDirectory(prefix="trteval-profile-") as folder:
        session = Session(wide, model.path, threads=threads, profile=Path(folder))
        with closing(session):
            for _ in range(RUNS):
                session.run(None, inputs)
            events = msgspec.json.decode(session.end_profile().read_bytes())
    kernels = [event for event in events if event["name"].endswith(_EVENT)]
    types = {one["name"].removesuffix(_EVENT): one["args"]["op_name"] for one in kernels}
    reports = ((one["name"].removesuffix(_EVENT), one["dur"] / 1000) for one in kernels)
    nodes, rest = _nodes_by_name(model.proto)
    times = []
    for name, ms in _medians(reports).items():
        node, precision = nodes.get(name.removesuffix("_nchwc"), (None, rest))
        reformat = types[name] in _REFORMATS
        times.append(
            LayerTime(node or name, ms, precision, types[name], reformat, [node] if node else [])
        )
    return times


def reformat_share(times: Sequence[LayerTime]) -> float | None:
    total = sum(layer.ms for layer in times)
    return sum(layer.ms for layer in times if layer.reformat) / total if total else None


def _medians(reports: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Layers that share a name count as one."""
    by_name = defaultdict(list)
    for name, ms in reports:
        by_name[name].append(ms)
    medians = {}
    for name, times in by_name.items():
        each = max(len(times) // RUNS, 1)
        medians[name] = statistics.median(
            sum(times[n : n + each]) for n in range(0, len(times), each)
        )
    return medians


def _nodes_by_name(model: onnx.ModelProto) -> tuple[dict[str, tuple[str, Precision]], Precision]:
    """Each node's name and precision, also by its output, after which a converted node is named.

    Then the precision of the nodes that ONNX Runtime has made itself.
    """
    types, convolutions = tensor_types(model), dict(conv_precisions(model))
    half = {name for name, kind in types.items() if kind == onnx.TensorProto.FLOAT16}
    found: dict[str, tuple[str, Precision]] = {}
    for node in model.graph.node:
        name, output = node.name or node.output[0], node.output[0]
        own: Precision = "int8" if node.op_type in (Q, DQ) else "fp16" if output in half else "fp32"
        found |= dict.fromkeys((name, output), (name, convolutions.get(name, own)))
    return found, "fp16" if half else "fp32"
