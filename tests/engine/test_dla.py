"""What is refused for the DLA, and what is said of the layers that run there."""

import pytest

import trteval
from tests.backends.test_gpu import rewritten
from tests.engine.test_build import settings_of, stored_engines
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.datasets import coco_file
from tests.support.models import mixed_model
from tests.support.tiny import pictures, tiny_model


@pytest.mark.parametrize("version", ["8.5", "10.3"])
def test_qdq_is_refused_and_a_calibrator_offered(trt_double, monkeypatch, tmp_path, version):
    trt_double(version)
    pictures(tmp_path / "images", 2)
    int8 = [tiny_model(), "--precision=int8", "--calib=images", "--dla-core=0"]
    for arguments in (
        ["build", *int8],
        ["build", mixed_model("m.onnx", "int8"), "--dla-core=0"],
    ):
        assert mentions(refusal(*arguments), "Q/DQ", "--calibrator entropy")
    assert not (tmp_path / "calib").exists()
    monkeypatch.setenv("DOUBLE_CALIBRATES", "1")
    layers = cli_json("build", *int8, "--calibrator=entropy")["layers"]
    assert [one["precision"] for one in layers if one["type"] == "DLA"] == ["int8"]


def test_accept_refuses_it_before_any_work(trt_double, steps_in_process, tmp_path):
    pictures(tmp_path / "images", 2)
    options = ["--data", coco_file(), "--calib=images", "--dla-core=0"]
    assert "--calibrator entropy" in refusal("accept", tiny_model(), *options)
    assert not (tmp_path / "engines").exists()


def test_11_takes_qdq(trt_double):
    trt_double("11.4")
    assert settings_of(trteval.build(mixed_model("m.onnx", "int8"), dla_core=0))["dla"] == 0


def test_the_layers_on_the_dla_are_named(trt_double):
    options = [tiny_model(), "--precision=fp16", "--dla-core=1"]
    for result in (cli("build", *options), cli("eval", *options, "--data", coco_file())):
        assert mentions(result.stdout, "stem_raw to side_raw", "3 convolutions on the GPU")


def test_none_there_is_an_error(trt_double, monkeypatch):
    monkeypatch.setenv("DOUBLE_FAULT", "no DLA")
    model = tiny_model()
    assert "no layer" in refusal("build", model, "--precision=fp16", "--dla-core=0")
    assert stored_engines() == []
    foreign = rewritten(trteval.build(model, precision="fp16").path, "other.plan", dla=0)
    assert "no layer" in refusal("eval", foreign, "--data", coco_file(), "--dla-core=0")
