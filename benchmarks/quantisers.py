"""Quantise a model with one tool, in a process of its own.

python benchmarks/quantisers.py TOOL MODEL CALIB OUT

Every tool gets the same images, prepared as the model wants them. The other tools are set up as a
careful user would for TensorRT: symmetric, per channel, and with the decode tail left in float.
"""

import os
import sys
from pathlib import Path

import onnx

import trteval
from trteval.data.paths import find_images
from trteval.model.inputs import with_one_input
from trteval.model.onnx_file import load_onnx
from trteval.model.ort_library import import_onnxruntime
from trteval.progress import silent
from trteval.quantization.float_model import FloatModel
from trteval.quantization.int8 import write_qdq
from trteval.quantization.ranges import measure_limits
from trteval.settings.conversion import CLIPPING_METHODS


def ours(**options):
    return lambda model, calib, out: trteval.quantize(model, calib=calib, out=out, **options)


def onnx_runtime(source, images):
    import_onnxruntime()
    from onnxruntime import quantization

    inputs = source.inputs(images)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(inputs, None)

    onnx.save(with_one_input(source.layout.model), "float.onnx")
    quantization.quantize_static(
        "float.onnx",
        "int8.onnx",
        Reader(),
        op_types_to_quantize=["Conv"],
        nodes_to_quantize=[conv.name for conv in source.layout.convs],
        per_channel=True,
        extra_options={"ActivationSymmetric": True, "QuantizeBias": False},
    )
    return onnx.load("int8.onnx")


def nncf(source, images):
    os.environ["NNCF_CI"] = "1"  # which turns its telemetry off
    import nncf

    graph = source.layout.topology
    tail = [node.name for at, node in enumerate(graph.nodes) if at not in graph.network]
    return nncf.quantize(
        with_one_input(source.layout.model),
        nncf.Dataset(images, lambda path: next(source.inputs([path]))),
        subset_size=len(images),
        target_device=nncf.TargetDevice.GPU,
        ignored_scope=nncf.IgnoredScope(names=list(filter(None, tail)), validate=False),
    )


def rounded(method):
    def make(source, images):
        limits, _ = measure_limits(source, method, images, silent)
        return write_qdq(source.layout, source.costs.places, limits)

    return make


def from_plain_graph(make):
    def run(model, calib, out):
        source = FloatModel(load_onnx(model), None)
        graph = make(source, find_images(calib))
        onnx.helper.set_model_props(graph, dict(source.file.metadata))
        onnx.save(graph, out)

    return run


TOOLS = {
    "trteval": ours(precision="int8"),
    "trteval-all": ours(precision="int8", min_int8=1),
    "trteval-fp16": ours(precision="fp16"),
    "onnxruntime": from_plain_graph(onnx_runtime),
    "nncf": from_plain_graph(nncf),
} | {method: from_plain_graph(rounded(method)) for method in CLIPPING_METHODS[1:]}

if __name__ == "__main__":
    TOOLS[sys.argv[1]](*map(Path, sys.argv[2:]))
