"""The precision that each layer of an engine really got, from TensorRT's inspector."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trteval.engine.versions import TensorRT
from trteval.model.detector import Precision

_WORDS: dict[Precision, str] = {"int8": "int8", "fp16": "fp16|half", "fp32": "fp32|float"}
_MOVES_DATA = re.compile("reformat|noop|constant|shuffle|cast|memcpy|slice|concat", re.IGNORECASE)
_OPAQUE = re.compile("myelin|foreign", re.IGNORECASE)  # a fused graph that shows only its ends
_CONVOLUTION = re.compile("conv|correlation", re.IGNORECASE)


@dataclass(frozen=True)
class Layer:
    """`precision` is None for a layer of integers or flags, or where the engine does not say."""

    name: str
    type: str
    precision: Precision | None


def inspect_layers(trt: TensorRT, engine: Any) -> list[Layer]:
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
        Layer(entry.get("Name", ""), entry.get("LayerType", ""), _precision(entry))
        for entry in entries
        if isinstance(entry, dict)
    ]


def count_precisions(layers: Sequence[Layer]) -> dict[Precision, int]:
    """Over the convolutions or, where the engine names none, over the layers that compute."""
    computing = [layer for layer in layers if not _MOVES_DATA.search(layer.type)]
    deciding = [layer for layer in computing if _CONVOLUTION.search(layer.type)]
    deciding += [layer for layer in computing if layer.type.upper() == "DLA"]
    if not deciding and any(_OPAQUE.search(layer.type) for layer in computing):
        return {}
    counts = Counter(layer.precision for layer in deciding or computing)
    return {precision: counts[precision] for precision in _WORDS if counts[precision]}


def lowest_precision(layers: Sequence[Layer]) -> Precision | None:
    return next(iter(count_precisions(layers)), None)


def _precision(entry: dict[str, Any]) -> Precision | None:
    """A layer computes in the type of what it reads."""
    for tensor in [*entry.get("Inputs", []), *entry.get("Outputs", [])]:
        text = str(tensor.get("Datatype") or tensor.get("Format/Datatype"))  # renamed in 11
        for precision, words in _WORDS.items():
            if re.search(rf"\b({words})\b", text, re.IGNORECASE):
                return precision
    return None
