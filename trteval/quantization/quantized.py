"""Write a converted graph to a file, and say what it holds."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import OnnxFile
from trteval.model.provenance import FloatLayer, KeptNode
from trteval.quantization.convert import QuantizedLayer
from trteval.quantization.search import Search
from trteval.system.files import write_atomically
from trteval.system.json_files import with_file_key
from trteval.system.results import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Quantized(Result):
    """The file that was written. `path` and `sha256` are None when a search found none to write.

    `int8_share` is of all the multiply-adds, and `borders` counts the links between a
    float convolution and an INT8 one. `estimated_time` is against an FP16 engine's.
    """

    path: Path | None
    sha256: str | None
    precision: str
    base: str
    convolutions: int
    int8_share: float = 0.0
    borders: int = 0
    float_layers: list[FloatLayer] = field(default_factory=list)
    ranges: str | None = None
    search: Search | None = None
    border_bytes: int | None = None
    estimated_time: float | None = None
    layers: list[QuantizedLayer] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    kept_fp32: list[KeptNode] = field(default_factory=list)

    to_dict = with_file_key  # the object that `--json` prints


def write_converted(model: OnnxFile, target: Path | None, base: str) -> Quantized:
    if target:
        write_atomically(target, model.proto.SerializeToString())
    result = Quantized(
        path=target,
        sha256=model.sha256 if target else None,
        precision=model.precision,
        base=base,
        convolutions=len(conv_precisions(model.proto)),
        kept_fp32=(model.provenance and model.provenance.kept_fp32) or [],
    )
    if not (int8 := model.provenance and model.provenance.int8):
        return result
    return replace(
        result,
        int8_share=int8.share,
        borders=int8.borders,
        float_layers=int8.float_layers,
        border_bytes=int8.border_bytes,
        estimated_time=int8.estimated_time,
    )
