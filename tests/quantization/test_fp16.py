from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import trteval
from tests.support.commands import cli, cli_json, refusal
from tests.support.datasets import coco_file
from tests.support.tiny import CONVS, run, tiny_model
from trteval.model.graph import conv_precisions, tensor_types
from trteval.system.files import sha256_of_file


def converted(model, out="half.onnx"):
    proto = onnx.load(trteval.quantize(model, precision="fp16", out=out).path)
    onnx.checker.check_model(proto, full_check=True)
    return proto


@pytest.mark.parametrize("batch", [1, 3, None])
def test_the_body_is_fp16_and_the_tail_fp32(batch):
    half = converted(tiny_model(batch=batch))
    assert [kind for _, kind in conv_precisions(half)] == ["fp16"] * len(CONVS)
    types = tensor_types(half)
    assert {types[name] for name in ("residual", "up", "joined")} == {TensorProto.FLOAT16}
    assert {types[name] for name in ("image", "unit", "boxes", "output")} == {TensorProto.FLOAT}
    assert sum(node.op_type == "Cast" for node in half.graph.node) == 3
    assert 0 < np.abs(run(half) - run("tiny.onnx"))[..., 4:].max() < 0.01


def test_converting_again_changes_no_value():
    once = converted(tiny_model())
    np.testing.assert_array_equal(run(converted("half.onnx", "again.onnx")), run(once))


def test_an_fp16_export_gets_an_fp32_tail(real):
    half = converted(real / "models" / "yolov5n_fp16.onnx")
    assert sum(node.op_type == "Cast" for node in half.graph.node) == 4
    output = run(half)
    assert output.dtype == np.float32 and (output != output.astype(np.float16)).any()


def test_each_result_is_rounded_as_the_graph_says():
    graph = """<ir_version: 8, opset_import: ["": 17]>
        sums (float16[1, 1, 1, 1] x) => (float16[1, 1, 1, 1] z) <float[1, 1, 1, 1] unit = {1}> {
            one = Cast<to=10>(unit)  more = Conv(x, one, bias)  z = Sub(more, x) }"""
    model = onnx.parser.parse_model(graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float16([0.25]), "bias"))
    assert run(model, 8).item() == 0.25
    assert run(model, 2048).item() == 0  # FP16 has steps of 2 there


def overflowing(weights):
    weights["down_w"] *= 3e4
    weights["down_b"] += 6e4
    for name in ("deep_w", "merge_w"):
        weights[name] /= 6e4


def test_an_overflow_rules_out_the_fp16_base(calib):
    arguments = ["--precision", "int8", "--calib", calib, "--base", "fp16", "--out", "q.onnx"]
    assert "--base fp32" in refusal("quantize", tiny_model(change=overflowing), *arguments)


def test_a_weight_that_fp16_cannot_hold_stays_in_fp32():
    model = tiny_model(change=lambda weights: weights["side_b"].fill(1e5))
    [kept] = cli_json("quantize", model, "--precision=fp16", "--out=h.onnx")["kept_fp32"]
    assert kept == {"name": "side_raw", "reason": "its input holds 1e+05"}


def test_an_onnx_file_is_never_named_as_an_engine():
    assert "use build" in refusal("quantize", tiny_model(), "--precision=fp16", "--out=m.engine")


def test_eval_labels_it_simulated_and_names_its_source():
    model = tiny_model()
    shown = cli("eval", model, "--data", coco_file(), "--precision", "fp16", "--no-plots").stdout
    record = trteval.load_run("runs/eval-1").record
    assert "coco: pycocotools, simulated" in shown and record.backend.simulated
    assert record.conversion.source_sha256 == sha256_of_file(Path(model))
    assert record.model.sha256 == trteval.quantize(model, precision="fp16", out="h.onnx").sha256
