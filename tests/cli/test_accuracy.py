import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trteval
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.datasets import coco_content, coco_file, picture, write
from tests.support.models import constant_model, head_with
from tests.support.pycoco import FIGURES
from trteval.synthetic import MODEL_PATH

PLOTS = ["confusion_matrix.png", "f1_curve.png", "mosaic.jpg"]
PLOTS += ["p_curve.png", "pr_curve.png", "r_curve.png"]
HIT = [[10, 10, 20, 20, 1, 0.9, 0]]


def test_the_demo_model_scores_well_but_not_perfectly(shapes):
    assert cli("eval", MODEL_PATH, "--data", shapes).exit_code == 0
    [folder] = Path("runs").iterdir()
    assert 0.55 < trteval.load_run(folder).metrics.coco.ap < 0.9
    for name in PLOTS:
        assert np.array(Image.open(folder / name).convert("L")).std() > 10
    assert MODEL_PATH.stat().st_size <= 1_000_000


def test_the_tables_show_the_figures_of_the_json(shapes):
    text = cli("eval", MODEL_PATH, "--data", shapes, "--no-plots", "--out", "run").stdout
    metrics = json.loads(Path("run/run.json").read_text())["metrics"]
    text = re.sub(r"(?s)As deployed.*?\n\n", "", text)
    rows = {line.split()[0]: line.split()[1:] for line in text.split("\n") if line}

    def points(source, *keys):
        return [f"{source[key] * 100:.1f}" for key in keys]

    columns = ("precision", "recall", "f1", "map50", "map")
    assert rows["all"] == points(metrics["yolov5"], *columns, "fitness")
    assert rows["star"][2:-1] == points(metrics["yolov5"]["per_class"][3], *columns)
    assert rows["star"][-1:] == points(metrics["coco"]["per_class"][3], "ap")
    assert rows["AP"] == points(metrics["coco"], *FIGURES[:6])
    assert rows["AR"] == points(metrics["coco"], *FIGURES[8:], "ar1", "ar10")


def test_json_is_one_object_with_the_promised_keys(shapes):
    printed = cli_json("eval", MODEL_PATH, "--data", shapes, "--no-plots")
    assert printed["images"] == 11
    assert {"precision", "recall", "map50", "map", "fitness"} <= set(printed["metrics"]["yolov5"])
    assert set(FIGURES) <= set(printed["metrics"]["coco"])
    predictions = Path(printed["folder"], "predictions.json")
    again = cli_json("score", predictions, "--data", shapes, "--protocol", "coco", "--no-plots")
    assert (again["metrics"]["yolov5"], again["metrics"]["coco"]) == (
        None,
        printed["metrics"]["coco"],
    )


def test_names_stay_text():
    names = ["[/red]$\\x{$", "\x1b[2J猫:cat:"]
    model = constant_model("[bold].onnx", head_with(HIT, 2), names=names)
    result = cli("eval", model, "--data", coco_file(coco_content(names)))
    assert result.exit_code == 0, result.stderr
    assert "\x1b" not in result.output
    for text in ("[/red]$\\x{$", "\\x1b[2J猫:cat:", "[bold].onnx"):
        assert text in result.stdout
    assert "\x1b" not in refusal("eval", "\x1b[2J.onnx", "--data", coco_file())


def test_class_map_pairs_other_names():
    model = constant_model("m.onnx", head_with(HIT, 2), names=["chat", "dog"])
    arguments = ("eval", model, "--data", coco_file(), "--no-plots")
    assert mentions(refusal(*arguments), "truth.json", "'cat'", "--class-map")
    printed = cli_json(*arguments, "--class-map", "cat=chat")
    assert printed["metrics"]["coco"]["ap"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: os.remove("m.onnx"), r"m.onnx.*not exist"),
        (lambda: os.truncate("m.onnx", 900), r"m.onnx.*cut off"),
        (lambda: write("m.onnx", "hello"), r"m.onnx.*not an ONNX"),
        (
            lambda: constant_model("m.onnx", np.zeros((1, 10))),
            r"m.onnx.*output.*\[1, 10\]",
        ),
        (lambda: constant_model("m.onnx", head_with(HIT, 2) * 9), "probabilities"),
        (lambda: constant_model("m.onnx", head_with(HIT, 2).clip(0, 1)), "to pixels"),
        (lambda: os.remove("set/truth.json"), r"truth.json.*not exist"),
        (lambda: os.remove("set/a.png"), "'a.png'"),
        (lambda: os.truncate("set/a.png", 900), r"a.png.*decoded"),
        (lambda: picture("set/a.png", 32, 32), r"a.png.*32x32.*64x64"),
    ],
)
def test_bad_files_exit_2_and_leave_nothing(spoil, message):
    arguments = ("eval", constant_model("m.onnx", head_with(HIT, 2)), "--data", coco_file())
    spoil()
    assert re.search(message, refusal(*arguments))
    assert set(os.listdir()) <= {"m.onnx", "set"}


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--device", "cuda:99"),
        ("--device", "gpu"),
        ("--conf", "nan"),
        ("--iou", "65"),
        ("--max-det", "0"),
        ("--batch", "-1"),
        ("--workers", "0"),
        ("--class-map", "disc"),
    ],
)
def test_bad_options_exit_2(shapes, option, value):
    assert option in refusal("eval", MODEL_PATH, "--data", shapes, option, value)


def test_a_fault_of_our_own_exits_2_without_a_traceback(shapes, monkeypatch):
    monkeypatch.setattr("trteval.workflows.evaluate.load_dataset", lambda *_, **__: 1 / 0)
    result = cli("eval", MODEL_PATH, "--data", shapes)
    assert result.exit_code == 2
    assert "ZeroDivisionError" in result.stderr and "Traceback" not in result.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, trteval.cli; print({'numpy', 'rich', 'onnx', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
