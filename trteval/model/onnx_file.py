"""Open an ONNX file, and say what it is when it is not one."""

import ast
import graphlib
import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from trteval.data.names import require_named
from trteval.errors import InputError
from trteval.model.detector import Precision
from trteval.model.edit import sort_nodes
from trteval.model.graph import conv_precisions
from trteval.model.inputs import (
    channels_first,
    declared_shape,
    find_image_input,
    has_channels_last,
    inputs_of,
)
from trteval.model.provenance import METADATA_KEY, Provenance
from trteval.model.rfdetr import rfdetr_metadata
from trteval.system.files import read_bytes, sha256_of, sha256_of_file

_EXPORT = "Export it to ONNX first (in YOLOv5: python export.py --include onnx)"
_OTHER_FILES = {
    b"PK\x03\x04": f"this is a PyTorch checkpoint or another zip file. {_EXPORT}",
    b"\x80\x02": f"this is a PyTorch checkpoint. {_EXPORT}",
    b"version https://git-lfs": "this is a Git LFS pointer, not the model. Run git lfs pull",
    b"[": "this is JSON, not a model. Give predictions to `trteval score`, then use `compare`",
    b"\x08": "this ONNX file is cut off or damaged. Copy or export it again",
}


@dataclass(frozen=True, eq=False)
class OnnxFile:
    """`sha256` is the file's own, unless it has external weights, which it then covers too."""

    path: Path
    sha256: str
    proto: onnx.ModelProto
    weight_files: tuple[Path, ...] = ()

    def with_graph(self, changed: onnx.ModelProto) -> "OnnxFile":
        """Give a changed copy, which is not on disk, with a hash of its own."""
        return OnnxFile(self.path, sha256_of(changed.SerializeToString()), changed)

    @property
    def provenance(self) -> Provenance | None:
        """Only a file that trteval converted has one."""
        text = self.metadata.get(METADATA_KEY)
        return Provenance.from_text(text, self.path) if text else None

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.proto.metadata_props}

    @property
    def names(self) -> list[str] | None:
        rfdetr = rfdetr_metadata(self.path, self.metadata)
        return parse_names(self.path, rfdetr.names if rfdetr else self.metadata.get("names"))

    @property
    def stride(self) -> int:
        """That of its coarsest grid."""
        stated = self.metadata.get("stride", "")
        return int(stated) if re.fullmatch(r"[1-9][0-9]{0,8}", stated) else 32

    @cached_property
    def precision(self) -> Precision:
        """INT8 if it quantises anything, else its convolutions'. The file's name is ignored."""
        found = {precision for _, precision in conv_precisions(self.proto)}
        quantised = any(node.op_type == "QuantizeLinear" for node in self.proto.graph.node)
        return "int8" if quantised or "int8" in found else "fp16" if "fp16" in found else "fp32"

    @property
    def input(self) -> onnx.ValueInfoProto:
        """The input that takes the image."""
        inputs = inputs_of(self.proto.graph)
        shapes = {name: declared_shape(value) for name, value in inputs.items()}
        return inputs[find_image_input(self.path, shapes)]

    @property
    def input_axes(self) -> list[int | None]:
        """The image's batch, channels, height and width, whatever their order in the input."""
        return channels_first(declared_shape(self.input))

    @property
    def takes_bytes(self) -> bool:
        return bool(self.input.type.tensor_type.elem_type == onnx.TensorProto.UINT8)

    @property
    def channels_last(self) -> bool:
        return has_channels_last(declared_shape(self.input))


def identify_other_file(start: bytes) -> str | None:
    """For a file that is not valid ONNX: what its first bytes say it is, and what to do."""
    causes = (cause for magic, cause in _OTHER_FILES.items() if start.startswith(magic))
    return next(causes, None) if start else "this file is empty. Copy it again"


def load_onnx(path: Path) -> OnnxFile:
    content = read_bytes(path, "model")
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError:
        proto = onnx.ModelProto()
    # A file that was cut between two fields still parses, but the opset comes after the graph.
    if not (proto.graph.node and proto.graph.output and proto.opset_import):
        cause = identify_other_file(content) or f"this is not an ONNX model or an engine. {_EXPORT}"
        raise InputError(f"{path}: {cause}.")

    try:
        sort_nodes(proto.graph)
    except graphlib.CycleError:
        raise InputError(f"{path}: its graph runs in a circle. Export it again.") from None
    digest = hashlib.sha256(content)
    external = filter(external_data_helper.uses_external_data, proto.graph.initializer)
    try:
        locations = {external_data_helper.ExternalDataInfo(tensor).location for tensor in external}
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(
            f"{path}: its external weights cannot be loaded: {error} "
            "Keep the weights file beside the model, under its exported name."
        ) from None
    weight_files = tuple(path.parent / location for location in sorted(locations))
    for file in weight_files:
        digest.update(sha256_of_file(file).encode())
    return OnnxFile(path, digest.hexdigest(), proto, weight_files)


def parse_names(path: Path, value: object) -> list[str] | None:
    """Names from a list or an index map, as such or as Python or JSON text; None if absent."""
    if not value:
        return None
    try:
        names = ast.literal_eval(value.strip()) if isinstance(value, str) else value
        if isinstance(names, dict):
            by_index = {int(index): name for index, name in names.items()}
            names = [by_index[index] for index in range(len(names))]
    except (ValueError, TypeError, SyntaxError, KeyError, RecursionError, MemoryError):
        names = None
    if isinstance(names, list | tuple) and all(isinstance(name, str | int) for name in names):
        # JSON spells a character outside the basic plane as two halves; this joins them.
        texts = (str(name).encode("utf-16", "surrogatepass") for name in names)
        decoded = [text.decode("utf-16", "replace") for text in texts]
        require_named(path, enumerate(decoded))
        return decoded or None
    raise InputError(
        f"{path}: the 'names' in its metadata are neither a list nor a map from 0, 1, 2... to "
        f"names: {str(value)[:60]!r}. Export the model again, or remove that entry."
    )
