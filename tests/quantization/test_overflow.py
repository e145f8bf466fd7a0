"""FP16 keeps in FP32 what it cannot hold, and an overflow in another tool's file is named."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import trteval
from tests.support.commands import cli, mentions
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import load_onnx
from trteval.model.topology import Topology
from trteval.quantization.fp16 import to_fp16
from trteval.quantization.prepare import as_plain_fp32
from trteval.quantization.to_float import convert_float
from trteval.synthetic import MODEL_PATH

QUICK = {"plots": False, "protocol": "coco", "coco_eval": "fast", "subset": 3}
DETOURS = {
    "reaches": [("Mul", 3e4), ("Div", 3e4)],
    "reaches only": [("Mul", 1e-4), ("Mul", 1e-4), ("Mul", 1e4), ("Mul", 1e4)],
    "varies only": [("Add", 9000), ("Sub", 9000)],
}


def with_detour(steps):
    """The demo model, with steps before its third convolution that change nothing in FP32."""
    model = onnx.load(MODEL_PATH)
    graph = model.graph
    at = Topology(graph).convolutions[2]
    tensor, graph.node[at].input[0] = graph.node[at].input[0], f"step{len(steps) - 1}"
    for number, (operator, value) in enumerate(steps):
        name = f"step{number}"
        graph.initializer.append(onnx.numpy_helper.from_array(np.float32(value), f"{name}/by"))
        graph.node.insert(
            at + number, helper.make_node(operator, [tensor, f"{name}/by"], [name], name)
        )
        tensor = name
    onnx.save(model, "m.onnx")
    return "m.onnx"


@pytest.mark.parametrize("reason", DETOURS)
def test_what_fp16_cannot_hold_stays_in_fp32_and_is_named(shapes, reason):
    model = with_detour(DETOURS[reason])
    made = trteval.quantize(model, precision="fp16", calib=shapes.parent, out="half.onnx")
    assert {node.name[:4] for node in made.kept_fp32} == {"step"}
    assert any(reason in node.reason for node in made.kept_fp32)
    exact = trteval.evaluate(model, shapes, **QUICK)
    for run in (
        trteval.evaluate("half.onnx", shapes, **QUICK),
        trteval.evaluate(model, shapes, precision="fp16", **QUICK),  # on a few of its own images
    ):
        assert run.metrics.coco.ap == pytest.approx(exact.metrics.coco.ap, abs=0.02)
        assert run.record.precision == "fp16" and run.record.conversion.kept_fp32


def test_an_int8s_float_layers_keep_it_too(shapes):
    options = {"calib": shapes.parent, "samples": 3, "base": "fp16", "out": "q.onnx"}
    made = trteval.quantize(with_detour(DETOURS["reaches"]), precision="int8", **options)
    assert [node.name for node in made.kept_fp32] == ["step0", "step1"]


def test_the_first_overflow_in_another_tools_file_is_named(shapes):
    onnx.save(
        to_fp16(as_plain_fp32(load_onnx(Path(with_detour(DETOURS["reaches"])))), ()), "h.onnx"
    )
    result = cli("eval", "h.onnx", "--data", shapes, "--subset=2", "--no-plots")
    assert mentions(result.stderr, "first tensor that overflows FP16 is step0", "Mul step0")


@pytest.mark.parametrize("name", ["yolox_nano", "deimv2_atto", "yolov8n_seg_320"])
def test_a_sound_model_keeps_every_convolution_in_fp16(real, name):
    images = tuple(sorted((real / "calib").iterdir())[:2])
    made = convert_float(load_onnx(real / f"models/{name}.onnx"), "fp16", images=images)
    kinds = dict(conv_precisions(made.proto))
    assert {kinds[one] for one in Topology(made.proto.graph).convolution_names} == {"fp16"}


def test_a_nan_from_a_value_that_became_zero_is_named(shapes):
    model = onnx.load(with_detour([("Mul", 1e-4), ("Mul", 1e-4), ("Mul", 1e-4), ("Div", 1)]))
    next(node for node in model.graph.node if node.name == "step3").input[1] = "step2"
    onnx.save(to_fp16(model, ()), "h.onnx")
    result = cli("eval", "h.onnx", "--data", shapes, "--subset=2", "--no-plots")
    assert mentions(result.stderr, "first tensor with NaN or infinity is step3")
