"""Tell the owner of an INT8 graph what its FP32 layers cost, and how to avoid that."""

import shlex
from contextlib import suppress

import numpy as np

from trteval.errors import InputError
from trteval.model.describe import blank_input, fix_input
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import OnnxFile
from trteval.model.topology import Topology
from trteval.quantization.cost import CostModel
from trteval.system.text import count


def advice_on(model: OnnxFile, costs: CostModel | None = None) -> list[str]:
    """Without `costs`, they are estimated at the graph's own size, if it runs."""
    kinds = dict(conv_precisions(model.proto))
    body = Topology(model.proto.graph).convolution_names  # without those of the decode tail
    in_fp32 = sum(kinds[name] == "fp32" for name in body)
    if not in_fp32 or "int8" not in kinds.values():
        return []
    cost = ""
    with suppress(InputError):
        costs = costs or _costs_of(model)
        int8 = np.array([kinds[name] == "int8" for name in costs.names])
        slow, fast = (float(costs.time(int8, base)) for base in ("fp32", "fp16"))
        cost = f": by estimate, {slow:.2f} of an FP16 engine's time, in place of {fast:.2f}"
    return [
        f"This INT8 graph has {count(in_fp32, 'convolution')} in FP32, and a strongly typed build "
        f"keeps that{cost}.",
        "For TensorRT 10 or later, quantise with --base fp16.",
        "On TensorRT 8 or 10, this lets them run in FP16: "
        f"trtexec --onnx={shlex.quote(str(model.path))} --int8 --fp16",
    ]


def _costs_of(model: OnnxFile) -> CostModel:
    blank = blank_input(model, fix_input(model, None, None)[1])
    return CostModel.of(model.proto, blank, model.path)
