"""The top of an acceptance test's page, and how each kind of page is laid out in a browser."""

import json
from pathlib import Path

import pytest

import trteval
from tests.support.commands import cli, cli_json, mentions
from tests.support.datasets import coco_content, coco_file, write
from tests.support.jetson_files import write_orin
from tests.support.made_up import SAMPLES, thirty_six, twenty_boards
from tests.support.models import constant_model, head_with
from tests.support.pages import Page, as_laid_out, page
from trteval.synthetic import MODEL_PATH

QUICK = ["--frames=2", "--warmup=0", "--confidence=0", "--out=out"]
ROWS = [[10, 10, 20, 20, 1, 0.9, 0], [40, 40, 20, 20, 1, 0, 0.9]]


def assert_readable(file, points):
    for seen in as_laid_out(file):
        assert (seen["outside"], seen["overprinted"], seen["broken_links"]) == (0, 0, 0)
        assert seen["points"] == points and (seen["enlarges"] or 2) > 1.9


@pytest.fixture
def twins(steps_in_process):
    """Two candidates of one file name, of which the second fails."""
    for folder, rows in {"fp32": ROWS, "good": ROWS, "poor": ROWS[:1]}.items():
        Path(folder).mkdir()
        constant_model(f"{folder}/m.onnx", head_with(rows, 2), names=["cat", "dog"])
    candidates = ["--candidate=good/m.onnx", "--candidate=poor/m.onnx", "--backend=onnxruntime"]
    result = cli(
        "accept",
        "fp32/m.onnx",
        "--data",
        coco_file(coco_content()),
        *candidates,
        *QUICK,
        "--title=Release 7",
    )
    assert result.exit_code == 1
    return json.loads(Path("out/accept.json").read_text())["candidates"][0]


def test_the_top_names_the_file_to_ship(twins):
    shown, file = Page(Path("out/report.html").read_text("utf-8")), Path("out", twins["file"])
    facts = ["Ship m 64 FP32 (good/m.onnx)", str(file.absolute()), twins["sha256"], "Verdict: fail"]
    assert mentions(shown.top, "Release 7", *facts, "these did not: m 64 FP32 (poor/m.onnx)")
    assert mentions(shown.text, "only 2 frames", "Why it lost")
    assert mentions(page("out", SAMPLES / "run-v1").top, *facts)
    assert_readable("out/report.html", points=3)
    [light, *_], [dark, *_] = (
        as_laid_out("out/report.html", f"--blink-settings=preferredColorScheme={n}") for n in (1, 0)
    )
    assert (light["paper"], dark["paper"]) == ("rgb(255, 255, 255)", "rgb(20, 24, 30)")


def test_a_budget_never_gives_a_second_answer(twins):
    other = trteval.evaluate("fp32/m.onnx", "set/truth.json", plots=False).folder
    trteval.bench("fp32/m.onnx", "set/truth.json", run=other, frames=100)
    assert mentions(page("out", "--budget-ms=1e6").top, "Nothing may ship", "needs 100 frames")
    trteval.bench(Path("out", twins["file"]), "set/truth.json", run="out/m", frames=100)
    [choice] = cli_json("report", "out", other, "--budget-ms=1e6", "--out=t.md")["choices"]
    assert choice["label"] == "m 64 FP32 (good/m.onnx)"
    assert mentions(page("out", other, "--budget-ms=1e6").top, "Ship m 64 FP32 (good", "fits")
    assert mentions(
        page("out", other, "--budget-ms=1e-6").top, "Nothing may ship", "over the budget"
    )


def test_a_simulated_pass_says_so():
    shown = page(SAMPLES / "accept-v1")
    assert mentions(shown.top, "once the device confirms", "pass, simulated")
    assert 'class="badge pass">pass, simulated<' in shown.source
    assert_readable("report.html", points=2)


def test_a_page_from_a_jetson_on_the_tensorrt_double(
    trt_double, steps_in_process, shapes, monkeypatch
):
    write_orin(monkeypatch)
    limits = write("limits.yaml", "version: 1\nmin_ap: 100")
    options = ["--subset=3", "--layers", "--max-det=10", "--limits", limits, *QUICK]
    assert cli("accept", MODEL_PATH, "--data", shapes, *options).exit_code == 1
    shown = Page(Path("out/report.html").read_text("utf-8"))
    assert mentions(shown.top, "Nothing may ship", "Orin Nano") and "simulated" not in shown.text
    assert mentions(shown.text, "JetPack 6.1 or 6.2", "25W", "slowest layers", "tensorrt")
    assert_readable("out/report.html", points=2)


def test_a_fleet_and_a_crowded_chart():
    page(*twenty_boards(), "--max-drop=1", "--confidence=0")
    assert_readable("report.html", points=2)
    assert "(log scale)" in page(*thirty_six(), "--budget-ms=20", "--confidence=0").text
    assert_readable("report.html", points=36)
    wide = write("wide.html", "<p style='width: 2000px'><a href='#no'>a</a>")
    assert [(one["outside"], one["broken_links"]) for one in as_laid_out(wide)] == [(1, 1)] * 3
