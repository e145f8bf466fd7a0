"""What `quantize` says of each layer, and the options that steer it."""

import json
from pathlib import Path

import onnx
import pytest

import trteval
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.datasets import coco_file
from tests.support.tiny import CONVS, tiny_model
from trteval.cli import main
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import load_onnx
from trteval.quantization.selection import held_in_float


@pytest.fixture
def int8(calib):
    return ["quantize", tiny_model(), "--precision=int8", "--calib", calib, "--out=q.onnx"]


def test_every_convolution_is_listed(int8):
    printed = cli_json(*int8)
    layers = printed["layers"]
    assert {one["name"]: one["precision"] for one in layers} == dict(
        conv_precisions(onnx.load("q.onnx"))
    )
    assert len(layers) == len(CONVS) and all(one["harm"] > 0 < one["cost"] for one in layers)
    assert printed["int8_share"] >= 0.9 and printed["borders"] <= 6
    worst = max(layers, key=lambda one: one["harm"])
    text = cli(*int8, "--overwrite").stdout
    assert text.partition("Why\n")[2].split()[:2] == [worst["name"], f"{worst['harm_share']:.1%}"]
    assert "estimate" in text


def test_layers_are_held_in_float_by_name(int8):
    printed = cli_json(*int8, "--keep-float=stem_raw", r"--keep-float=head\d{1,2}", "--min-int8=1")
    held = {one["name"]: one["reason"] for one in printed["float_layers"]}
    assert held == dict.fromkeys(["stem_raw", "head16_raw", "head32_raw"], "--keep-float")


def test_a_pattern_must_match_some_and_not_all(int8):
    assert mentions(refusal(*int8, "--keep-float=head*", "--keep-float=neck["), "neck[", "stem_raw")
    assert "--precision fp16" in refusal(*int8, "--keep-float=*")
    assert "INT8" in refusal(*int8[:2], "--precision=fp16", "--out=h.onnx", "--keep-float=stem_raw")
    assert not Path("calib").exists()


@pytest.mark.parametrize(
    ("pattern", "number"),
    [
        ("model.2", 5),
        ("/model.24/*", 3),
        ("model.2/cv?", 3),
        (r"model\.2[34]{1,2}", 8),
        ("/model.0/conv/Conv", 1),
    ],
)
def test_patterns_on_yolov5s_names(real, pattern, number):
    assert len(held_in_float(load_onnx(real / "models/yolov5n_fp32.onnx"), [pattern])) == number


def test_no_borders_means_all_int8(int8):
    assert cli_json(*int8, "--max-borders=0")["int8_share"] == 1


def test_fp32_layers_get_advice(int8):
    for text in (cli(*int8).stdout, cli("check", "q.onnx").stdout):
        line = "trtexec --onnx=q.onnx --int8 --fp16"
        assert mentions(text, "strongly typed", "by estimate", "--base fp16", line)
    assert trteval.check("q.onnx").advice == cli_json(*int8, "--overwrite")["advice"]
    for option in ("--base=fp16", "--min-int8=1"):
        assert (
            cli_json(*int8, "--overwrite", option)["advice"] == trteval.check("q.onnx").advice == []
        )


def test_accept_takes_every_option_and_makes_the_same_graph(int8, calib, steps_in_process):
    flags = [
        {flag for one in main.commands[v].params for flag in one.opts}
        for v in ("quantize", "accept")
    ]
    assert flags[0] <= flags[1]
    options = ["--base=fp16", "--min-int8=0.7", "--keep-float=side_raw", "--method=minmax"]
    options += ["--samples=5", "--max-borders=7"]
    test = ["accept", "tiny.onnx", "--data", coco_file(), "--backend=onnxruntime", "--frames=1"]
    [made] = json.loads(cli(*test, *int8[2:5], *options, "--calib-seed=2", "--json").stdout)[
        "candidates"
    ]
    assert made["sha256"] == cli_json(*int8, *options, "--seed=2")["sha256"]
    assert mentions(refusal(*test, "--min-int8=0.7"), "--min-int8", "INT8")
    assert "nothing" in refusal(*test, "--calib", calib, "--keep-float=nothing")
