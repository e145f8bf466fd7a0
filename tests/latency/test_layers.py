"""`bench --layers`, from TensorRT's profiler and from ONNX Runtime's."""

from pathlib import Path

import pytest

import trteval
from tests.support.commands import cli, cli_json, mentions
from tests.support.datasets import coco_file
from tests.support.tiny import CONVS, pictures, tiny_model

ORDER = ["stem", "branch1", "branch2", "down", "deep", "side", "merge", "head16", "head32"]


def timed(*options):
    return ("bench", tiny_model(), "--data", coco_file(), "--frames=2", "--layers", *options)


@pytest.mark.parametrize("version", ["8.5", "11.4", "rtx"])
def test_an_engines_layers(trt_double, version):
    """The double's nth layer takes n hundredths of a millisecond, and its first is a reformat."""
    trt_double(version)
    printed = cli_json(*timed("--precision=fp16"))
    assert [(one["name"], one["ms"], one["precision"]) for one in printed["layers"][1:]] == [
        (f"{name}_raw", pytest.approx(place / 100), "fp16") for place, name in enumerate(ORDER, 2)
    ]
    assert printed["reformat_share"] == pytest.approx(1 / 55)


def test_simulated_layers_have_the_graphs_precisions():
    pictures(Path("images"), 2)
    printed = cli_json(*timed("--precision=int8", "--calib=images"))
    convolutions = [one for one in printed["layers"] if "Conv" in one["type"]]
    assert len(convolutions) == len(CONVS) and all(one["ms"] > 0 for one in convolutions)
    assert {one["precision"] for one in convolutions} == {"int8", "fp32"}
    assert 0 < printed["reformat_share"] < 1


def test_the_slowest_are_shown_and_reported(trt_double):
    run = trteval.evaluate(tiny_model(), coco_file(), plots=False).folder
    text = cli(*timed("--run", run)).stdout
    assert mentions(text, "head32_raw FP32 0.100 18.2%", "1.8% goes to 1 reformat")
    assert cli("report", run, "--out", "page.html").exit_code == 0
    assert mentions(Path("page.html").read_text(), "slowest layers", "head32_raw")
    assert cli_json(*timed()[:-1])["layers"] == []
