"""Convert a model to FP32 or FP16, or the float layers of an INT8 graph to FP16."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import onnx

from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import to_network_input
from trteval.errors import InputError
from trteval.model.describe import fix_input, input_format_of, input_to_remember
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors
from trteval.model.provenance import METADATA_KEY, KeptNode, Provenance
from trteval.model.topology import DQ, Q, Topology
from trteval.quantization.fp16 import nodes_for_fp32, to_fp16
from trteval.quantization.fp16_ranges import unfit_tensors
from trteval.quantization.prepare import as_plain_fp32, at_opset
from trteval.settings.data import AS_USUAL, ImageSize, Preprocessing

_FP16_SCALES_OPSET = 19


def convert_float(
    model: OnnxFile,
    precision: str,
    how: Preprocessing = AS_USUAL,
    imgsz: ImageSize | None = None,
    images: Sequence[Path] = (),
) -> OnnxFile:
    """In FP16, the operators that would overflow or lose their precision on `images` stay FP32."""
    graph, kept = as_plain_fp32(model), {}
    if precision == "fp16":
        inputs = _inputs(model, how, imgsz, images) if images else ()
        kept = nodes_for_fp32(graph, unfit_tensors(graph, inputs, model.path))
        graph = to_fp16(graph, kept)
    provenance = Provenance(
        source_sha256=model.sha256,
        input=input_to_remember(model, imgsz, how),
        kept_fp32=list(kept.values()) or None,
    )
    return with_provenance(graph, model, provenance)


def over_fp16(
    quantised: onnx.ModelProto, unfit: Mapping[str, str], path: Path
) -> tuple[onnx.ModelProto, list[KeptNode]]:
    """Turn an INT8 graph's float layers to FP16, and list those that cannot be."""
    model = at_opset(quantised, _FP16_SCALES_OPSET, path)
    graph, kept = Topology(model.graph), nodes_for_fp32(model, unfit)
    for at, node in kept.items():
        made_by = map(graph.made_by, graph.nodes[at].input[1:2])
        if graph.nodes[at].op_type in (Q, DQ) or (at in graph.convolutions and DQ in made_by):
            raise InputError(
                f"{path}: FP16 cannot hold the values of {node.name}: {node.reason}. Quantise it "
                "with --base fp32."
            )
    return to_fp16(model, kept), list(kept.values())


def with_provenance(model: onnx.ModelProto, source: OnnxFile, provenance: Provenance) -> OnnxFile:
    onnx.helper.set_model_props(model, {**source.metadata, METADATA_KEY: provenance.to_text()})
    return source.with_graph(model)


def _inputs(
    model: OnnxFile, how: Preprocessing, imgsz: ImageSize | None, images: Sequence[Path]
) -> Iterator[Tensors]:
    """Give the FP32 graph's input for each image, whether or not its outputs are understood."""
    batch, size = fix_input(model, None, imgsz)
    wanted = input_format_of(model, imgsz, how)
    dtype = "uint8" if model.takes_bytes else "float32"
    with closing(load_batches(images, size, 1, 2, wanted.resize, how.exif)) as batches:
        for loaded in batches:
            pixels = loaded.pixels.repeat(batch, 0)
            yield {model.input.name: to_network_input(pixels, dtype, wanted, model.channels_last)}
