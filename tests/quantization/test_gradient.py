"""Gradients against finite differences, and the harm that they predict against the real one."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import trteval
from tests.support.tiny import run, tiny_model
from trteval.data.paths import find_images
from trteval.model.onnx_file import load_onnx
from trteval.quantization.derivatives import RULES
from trteval.quantization.float_model import FloatModel
from trteval.quantization.gradient import Backward
from trteval.quantization.harm import Reference
from trteval.synthetic import MODEL_PATH

CONSTANTS = """int64[1] one = {1}, int64[1] three = {3}, int64[1] far = {99}, int64[1] two = {2},
    int64[2] some = {2, 2}, int64[2] halves = {1, 3}, int64[2] flat = {4, -1},
    int64[8] margins = {0, 0, 1, 2, 0, 0, 2, 1}, int64[4] twice_over = {2, 1, 1, 1},
    int64[1, 2] place = {0, 2}, float[4] doubling = {1, 1, 2, 2}, float low = {-0.5},
    float square = {2}, float[4] each = {1, 2, 3, 0.5}, float[4, 1, 1] slopes = {0.1, 0.2, 0, 2}"""
BODIES = [
    "y = Conv<pads=[1,1,1,1]>(x, w)",
    "y = Conv<strides=[2,2], pads=[1,0,1,0]>(x, w)",
    "y = Conv<strides=[3,3]>(x, w)",
    "y = Conv<dilations=[2,1], pads=[2,0,1,1], group=2>(x, grouped)",
    'y = Conv<strides=[2,2], auto_pad="SAME_UPPER">(x, w)',
    "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)",
    "s = Sigmoid(x) y = Mul(x, s)",
    "a = Softplus(x) b = Tanh(a) c = Exp(x) d = Div(b, c) e = Sub(d, x) y = Pow(e, square)",
    "a = Relu(x) b = LeakyRelu(x) c = PRelu(x, slopes) d = Add(a, b) y = Add(d, c)",
    "a = HardSigmoid(x) b = HardSwish(x) c = Clip(x, low, square) y = Concat<axis=1>(a, b, c)",
    "a = Abs(x) b = Add(a, square) c = Sqrt(b) y = Neg(c)",
    "a = Erf(x) b = Elu(x) y = Concat<axis=1>(a, b)",
    "a = Gelu(x) b = Mish(x) c = Max(a, low) d = Min(b, square) y = Add(c, d)",
    "a = InstanceNormalization(x, each, each) y = LayerNormalization(a, row)",
    "y = BatchNormalization(x, each, each, each, each)",
    "a, b = Split<axis=1>(x, halves) c = Cast<to=1>(b) y = Transpose<perm=[0,2,3,1]>(c)",
    "a = Slice(x, one, far, three, two) b = Pad(a, margins) y = Gather<axis=2>(b, some)",
    "a = Unsqueeze(x, one) b = Squeeze(a, one) c = Expand(b, twice_over) y = Flatten(c)",
    "a = Gather<axis=1>(x, one) b = Squeeze(a, one) c = Identity(b) y = ScatterND(x, place, c)",
    'y = Resize<mode="nearest">(x, , doubling)',
    "y = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x)",
    "y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)",
    "a = GlobalAveragePool(x) b = GlobalMaxPool(x) c = Add(a, b) y = Mul(x, c)",
    "a = ReduceMean<axes=[1]>(x) b = ReduceMax<axes=[1]>(x) y = Add(a, b)",
    "y = ReduceSum<keepdims=0>(x, three)",
    "a = Reshape(x, flat) b = Transpose(a) c = MatMul(a, b) y = Softmax(c)",
    "a = Abs(x) b = Add(a, square) c = Log(b) d = Sin(c) e = Cos(x) y = Add(d, e)",
    "a, b = TopK(x, three) c = GatherElements<axis=3>(x, b) d = Add(a, c) y = Tile(d, twice_over)",
    "a = Greater(x, low) b = Neg(x) c = Where(a, x, b) y = MatMul(c, row)",
    "a = Slice(x, one, three, three) b = Mul(a, slopes) c = Sin(b) y = GridSample(x, c)",
    "a = GlobalAveragePool(x) b = Flatten(a) y = Gemm<transB=1>(b, m)",
]


def graph_of(body):
    model = onnx.parser.parse_model(
        f"""<ir_version: 7, opset_import: ["": {20 if "Gelu" in body else 17}]>
        g (float[1, 4, 7, 8] x) => (float y)
        <{CONSTANTS}> {{ {body} }}"""
    )
    shapes = {"w": (4, 4, 3, 3), "grouped": (6, 2, 3, 3), "m": (3, 4), "row": (8,)}
    for name, shape in shapes.items():
        array = np.random.default_rng(0).normal(size=shape).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    model.graph.node.insert(0, onnx.helper.make_node("Identity", ["input"], ["x"]))
    model.graph.input[0].name = "input"
    return model


@pytest.mark.parametrize("body", BODIES)
def test_against_finite_differences(body):
    random = np.random.default_rng(1)
    spaced = random.permutation(np.linspace(-1, 1, 224)).reshape(1, 4, 7, 8)  # no ties, no kinks
    x = (spaced * (0.25 if "MatMul" in body else 3.3)).astype("f4")
    backward = Backward(graph_of(body), {"input": x}, "y", Path("g"))
    values = backward.forward({"input": x})
    seed = random.normal(size=values["y"].shape).astype("f4")
    *_, (_, gradient) = backward.walk(values, seed)
    for _ in range(3):
        step = random.uniform(-1, 1, x.shape).astype("f4") / 500
        above, below = (backward.forward({"input": x + one})["y"] for one in (step, -step))
        expected = (seed * (above - below)).sum(dtype="f8") / 2
        assert (gradient * step).sum() == pytest.approx(expected, rel=0.02, abs=2e-5)


def test_every_rule_has_a_case():
    assert set(RULES) <= {node.op_type for body in BODIES for node in graph_of(body).graph.node}


def test_a_probes_square_is_the_harm_on_average(calib):
    source = FloatModel(load_onnx(MODEL_PATH), None)
    output, random = (
        run(MODEL_PATH, next(source.inputs(find_images(calib)))["images"][0]),
        np.random.default_rng(0),
    )
    change = output * random.normal(0, 0.002, output.shape).astype("f4")
    reference = Reference(source.detector.head, [output])
    squares = [(reference.probe(output, random) * change).sum() ** 2 for _ in range(2000)]
    assert np.mean(squares) / reference.mass == pytest.approx(
        reference.harm([output + change]), rel=0.1
    )


def test_an_operator_without_a_rule_does_not_stop_quantisation(calib, caplog):
    model = onnx.load(tiny_model())
    next(node for node in model.graph.node if node.op_type == "Add").op_type = "Mean"
    onnx.save(model, "m.onnx")
    with caplog.at_level("INFO", "trteval"):
        result = trteval.quantize("m.onnx", precision="int8", calib=calib, out="q.onnx")
    assert "derivative for Mean" in caplog.text and {one.harm for one in result.layers} == {None}
    assert np.abs(run("q.onnx") - run("m.onnx"))[..., 4:].mean() < 0.03
