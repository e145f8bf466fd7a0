"""Let the TensorRT double execute with OpenVINO, a real optimising INT8 compiler for CPUs.

Set DOUBLE_COMPILER to `openvino`, or to `openvino-uint8`, which avoids its fault after a Concat.
Its fusion, integer kernels and layer times are real. They say nothing of TensorRT or of a GPU.
"""

import functools
import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trteval.model.edit import copy_of, drop_unused, set_nodes, widen
from trteval.model.graph import drop_idle_casts
from trteval.model.topology import DQ, Q, Topology

sys.modules["openvino_telemetry"] = None  # so that OpenVINO cannot import it, and sends nothing
import openvino  # noqa: E402

_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "PERF_COUNT": True}
_NO_KERNEL = ("Const", "Input", "Output")


class OpenVinoEngine:
    """It runs as a Session does. FP16 is computed in FP32, since these CPUs have no FP16."""

    def __init__(self, model, unsigned):
        model = copy_of(model)
        widen(model.graph)
        drop_idle_casts(model)
        self._names = {node.name or node.output[0] for node in model.graph.node}
        if saturates():
            split_weights(model)
        if unsigned:
            make_unsigned(model)
        self._model, self._requests = model, {}

    def run(self, outputs, inputs):
        request = self.compile({name: array.shape for name, array in inputs.items()})
        wide = {n: a.astype("f4") if a.dtype == np.float16 else a for n, a in inputs.items()}
        found = request.infer(wide)
        return [found[name] for name in outputs]

    def compile(self, shapes):
        if (key := str(shapes)) not in self._requests:
            self._requests[key] = compiled(self._model, shapes).create_infer_request()
        self._last = self._requests[key]
        return self._last

    def layers(self, float_precision="FP32"):
        """Give each kernel as [name, precision, type, ONNX nodes], with its mean milliseconds."""
        kernels = self._last.get_compiled_model().get_runtime_model().get_ordered_ops()
        found = []
        for kernel in kernels:
            facts = {key: value.astype(str) for key, value in kernel.get_rt_info().items()}
            if (kind := facts["layerType"]) in _NO_KERNEL:
                continue
            nodes = [one for one in facts["originalLayersNames"].split(",") if one in self._names]
            precision = "INT8" if facts["runtimePrecision"] in ("i8", "u8") else float_precision
            name = f"{len(found)}: {' + '.join(nodes) or kind}"
            ms = float(facts["execTimeMcs"].replace("not_executed", "0")) / 1000
            found.append(([name, precision, kind.replace("Reorder", "Reformat"), nodes], ms))
        return found


def compiled(model, shapes=None):
    core = openvino.Core()
    network = core.read_model(model.SerializeToString())
    if shapes:
        network.reshape({name: list(shape) for name, shape in shapes.items()})
    return core.compile_model(network, "CPU", _SETTINGS)


def make_unsigned(model):
    """Write each activation's int8 as uint8 with a zero point of 128, which changes no value."""
    graph = Topology(model.graph)
    model.graph.initializer.append(numpy_helper.from_array(np.uint8(128), "middle"))
    for node in graph.nodes:
        is_pair = node.op_type in (Q, DQ) and node.output[0] in graph.activations
        if is_pair and (zero := graph.constant(node.input[2])).dtype == np.int8 and not zero:
            node.input[2] = "middle"
    del model.graph.value_info[:]
    drop_unused(model.graph)


@functools.cache
def saturates():
    """Whether this CPU adds two 8-bit products in 16 bits, as one without VNNI does."""
    model = onnx.parser.parse_model(
        """<ir_version: 7, opset_import: ["": 13]> g (float[1,16,4,4] x) => (float[1,16,4,4] y)
        <float one = {1}, int8 zero = {0}> {
            a = QuantizeLinear(x, one, zero)  b = DequantizeLinear(a, one, zero)
            v = DequantizeLinear(w, one, zero)  y = Conv(b, v) }"""
    )
    model.graph.initializer.append(numpy_helper.from_array(np.full((16, 16, 1, 1), 127, "i1"), "w"))
    return bool((compiled(model)(np.full((1, 16, 4, 4), 127, "f4"))[0] != 16 * 127**2).any())


def split_weights(model):
    """Make each INT8 convolution the sum of two with weights of 7 bits, which cannot saturate."""
    graph, nodes = Topology(model.graph), []
    for at, node in enumerate(graph.nodes):
        if at not in graph.convolutions or graph.made_by(node.input[1]) != DQ:
            nodes.append(node)
            continue
        pair, output = graph.nodes[graph.producer[node.input[1]]], node.output[0]
        levels = np.rint(graph.weights(node).T / graph.constant(pair.input[1])).T.clip(-128, 127)
        for n, part in enumerate((levels // 2, levels - levels // 2)):
            name = f"{output}/half{n}"
            model.graph.initializer.append(numpy_helper.from_array(part.astype("i1"), f"{name}/w"))
            nodes.append(
                helper.make_node(DQ, [f"{name}/w", *pair.input[1:]], [f"{name}/v"], axis=0)
            )
            inputs = [node.input[0], f"{name}/v", *node.input[2:] * n]
            nodes.append(helper.make_node("Conv", inputs, [name], node.name * n or None))
            nodes[-1].attribute.extend(node.attribute)
        nodes.append(helper.make_node("Add", [f"{output}/half0", f"{output}/half1"], [output]))
    set_nodes(model.graph, nodes)
    drop_unused(model.graph)
