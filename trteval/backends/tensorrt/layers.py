"""An engine's layers, from TensorRT's inspector or its build log: their types and precisions."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trteval.backends.base import DlaUse
from trteval.errors import InputError
from trteval.model.detector import Precision
from trteval.progress import log
from trteval.system.text import count

if TYPE_CHECKING:  # a stored run needs this module, and no model library
    from trteval.backends.tensorrt.versions import TensorRT

PLAN_HEADING = "Layers:\n"  # of the message in which TensorRT-RTX logs its kernels
_WORDS: dict[Precision, str] = {"int8": "int8", "fp16": "fp16|half", "fp32": "fp32|float"}
_NO_KERNEL = re.compile("noop|constant|signal|wait", re.IGNORECASE)
_MOVES_DATA = re.compile("reformat|shuffle|cast|memcpy|slice|concat", re.IGNORECASE)
_OPAQUE = re.compile("myelin|foreign", re.IGNORECASE)  # a fused graph that shows only its ends
# RTX calls a convolution that it has fused with its activation a runtime_fusion.
_CONVOLUTION = re.compile("conv|correlation|runtime_fusion", re.IGNORECASE)
# A generated kernel's name lists its operators. The last two here quantise and dequantise.
_GENERATED_REFORMAT = re.compile(
    r"__myl_(Move|Resh|Tran|Slic|Conc|Cast|MulMinMaxRoun|CastMul)+(_|$)"
)
_REFORMAT_NAME = re.compile("^Reformatting CopyNode| (to|from) nvm$")
_NODE = re.compile(r"\[ONNX Layer: (.*?)\](?=[\[\x1e\x1f]|\s*$)")


@dataclass(frozen=True)
class Layer:
    """`precision` is None for a layer of integers or flags, or where the engine does not say.

    `nodes` are the ONNX nodes that went into it, as far as the engine says.
    """

    name: str
    type: str
    precision: Precision | None
    nodes: list[str] = field(default_factory=list)

    @property
    def is_convolution(self) -> bool:
        return bool(_CONVOLUTION.search(self.type))

    @property
    def is_on_dla(self) -> bool:
        return self.type.upper() == "DLA"

    @property
    def is_kernel(self) -> bool:
        return not _NO_KERNEL.search(self.type)

    @property
    def is_reformat(self) -> bool:
        """Whether it only changes a tensor's type or layout."""
        by_name = _GENERATED_REFORMAT.match(self.name) or _REFORMAT_NAME.search(self.name)
        return self.is_kernel and bool("reformat" in self.type.lower() or by_name)


@dataclass(frozen=True)
class BuildPlan:
    """The number of kernels that one inference launches, and the names of those that reformat."""

    kernels: int
    reformats: list[str]

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> "BuildPlan | None":
        reformats = [layer.name for layer in layers if layer.is_reformat]
        return cls(sum(layer.is_kernel for layer in layers), reformats) if layers else None

    def __str__(self) -> str:
        return f"{count(self.kernels, 'kernel')}, of which {len(self.reformats):,} only reformat"


def inspect_layers(trt: "TensorRT", engine: Any) -> list[Layer]:
    """Empty for an engine that was built without detailed profiling, which holds names only."""
    inspector = engine.create_engine_inspector()
    text = inspector.get_engine_information(trt.api.LayerInformationFormat.JSON)
    return parse_layers(text)


def parse_layers(text: str | None) -> list[Layer]:
    try:
        entries = json.loads(text or "{}", strict=False).get("Layers", [])
    except ValueError:  # some versions do not escape their layers' names
        return []
    return [
        Layer(
            entry.get("Name", ""),
            entry.get("LayerType", ""),
            # The key was renamed in 11.
            _precision(
                str(tensor.get("Datatype") or tensor.get("Format/Datatype"))
                for tensor in [*entry.get("Inputs", []), *entry.get("Outputs", [])]
            ),
            _NODE.findall(entry.get("Metadata", "")),
        )
        for entry in entries
        if isinstance(entry, dict)
    ]


def parse_logged_layers(message: str) -> list[Layer]:
    """From the message that starts with PLAN_HEADING, which has a line for each layer."""
    return [
        Layer(name, kind, _precision(re.findall(r"Datatype: (\w+)", rest)), _NODE.findall(rest))
        for name, kind, rest in re.findall(r"(?m)^Name: (.*?), LayerType: (\w+)(.*)", message)
    ]


def count_precisions(layers: Sequence[Layer]) -> dict[Precision, int]:
    """Over the convolutions or, where the engine names none, over the layers that compute."""
    computing = [one for one in layers if one.is_kernel and not _MOVES_DATA.search(one.type)]
    deciding = [layer for layer in computing if layer.is_convolution or layer.is_on_dla]
    if not deciding and any(_OPAQUE.search(layer.type) for layer in computing):
        return {}
    counts = Counter(layer.precision for layer in deciding or computing)
    return {precision: counts[precision] for precision in _WORDS if counts[precision]}


def lowest_precision(layers: Sequence[Layer]) -> Precision | None:
    return next(iter(count_precisions(layers)), None)


def dla_use(layers: Sequence[Layer]) -> DlaUse | None:
    parts = [layer.name for layer in layers if layer.is_on_dla]
    return DlaUse(parts, sum(layer.is_convolution for layer in layers)) if parts else None


def require_dla(path: Path, layers: Sequence[Layer], core: int | None) -> None:
    """TensorRT moves to the GPU what the DLA cannot run, even if that is everything."""
    if core is None or dla_use(layers):
        return
    if layers:
        raise InputError(
            f"{path}: no layer of its engine runs on DLA core {core}: all fell back to the GPU. "
            "The build log gives TensorRT's reason for each. Build it without --dla-core."
        )
    log.warning("%s does not record its layers, so nothing shows that any runs on the DLA.", path)


def _precision(types: Iterable[str]) -> Precision | None:
    """A layer computes in the type of what it reads, and its inputs come first."""
    for text in types:
        for precision, words in _WORDS.items():
            if re.search(rf"\b({words})\b", text, re.IGNORECASE):
                return precision
    return None
