"""The time of each layer, from the runtime's own profiler."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from trteval.model.detector import Precision

RUNS = 20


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


def reformat_share(times: Sequence[LayerTime]) -> float | None:
    total = sum(layer.ms for layer in times)
    return sum(layer.ms for layer in times if layer.reformat) / total if total else None


def medians(reports: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Layers that share a name count as one."""
    by_name = defaultdict(list)
    for name, ms in reports:
        by_name[name].append(ms)
    found = {}
    for name, times in by_name.items():
        each = max(len(times) // RUNS, 1)
        found[name] = statistics.median(
            sum(times[n : n + each]) for n in range(0, len(times), each)
        )
    return found
