import gzip
import re

import pytest

import trteval
from tests.support.commands import cli
from tests.support.datasets import coco_content, write
from tests.support.runs import random_case, scored
from trteval.metrics.gap import RULES

ALWAYS = {"end of the curve", "sampling"}


def assert_ends_meet(metrics):
    gap = metrics.gap
    assert [step.rule for step in gap.steps] == list(RULES)
    assert gap.yolov5 == pytest.approx(metrics.yolov5.map, abs=1e-12)
    assert gap.steps[-1].map == pytest.approx(metrics.coco.ap, abs=1e-12)
    total = sum(step.change for step in gap.steps)
    assert total == pytest.approx(metrics.coco.ap - metrics.yolov5.map, abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_the_steps_lead_from_one_figure_to_the_other(seed):
    case = random_case(seed, ties=seed % 2, detections=40 if seed < 4 else 500)
    assert_ends_meet(trteval.load_run(scored("run", *case, imgsz=100, explain_gap=True)).metrics)


def test_on_yolov5s_own_predictions(real):
    content = gzip.decompress((real / "reference/coco112_fp32/predictions.json.gz").read_bytes())
    truth = real / "coco112/annotations/instances_val2017.json"
    run = trteval.score(write("a.json", content), truth, imgsz=640, explain_gap=True, plots=False)
    assert_ends_meet(run.metrics)
    assert run.metrics.gap.steps[2].change == pytest.approx(0.0018, abs=0.0003)  # the crowds


FIRST, SECOND, NOWHERE = [0, 0, 20, 20], [30, 30, 20, 20], [55, 0, 5, 5]


@pytest.mark.parametrize(
    ("rule", "found", "second", "imgsz"),
    [
        (None, [FIRST, SECOND], {}, None),
        ("label rescaling", [FIRST, SECOND], {}, 64),
        ("crowds", [[31, 31, 5, 5], FIRST], {"iscrowd": 1}, None),
        ("matching", [FIRST, FIRST], {"bbox": [0, 0, 20, 18]}, None),
        ("detection cap", [FIRST, *[NOWHERE] * 100, SECOND], {}, None),
    ],
)
def test_a_case_made_for_one_rule_moves_that_rule_alone(rule, found, second, imgsz):
    truth = coco_content(["cat"])
    truth["images"][0].update(width=1000, height=55)
    truth["annotations"][1].update(second)
    rows = [
        {"image_id": 7, "category_id": 10, "bbox": box, "score": 0.9 - n / 1000}
        for n, box in enumerate(found)
    ]
    files = write("found.json", rows), write("truth.json", truth)
    metrics = trteval.score(*files, imgsz=imgsz, explain_gap=True, plots=False).metrics
    assert_ends_meet(metrics)
    moved = {step.rule for step in metrics.gap.steps if abs(step.change) > 1e-12}
    assert moved - ALWAYS == {rule} - {None}


def test_the_terminal_and_the_report_show_steps_that_add_up():
    scored("run", *random_case(0))
    arguments = ("score", "run-in/found.json", "--data", "run-in/truth.json", "--no-plots")
    assert "yolov5 to coco" not in cli(*arguments).stdout
    text = cli(*arguments, "--explain-gap").stdout.partition("yolov5 to coco")[2]
    *steps, whole = re.findall(r" ([+-]\d+\.\d{3}) ", text)
    assert len(steps) == len(RULES) and sum(map(float, steps)) == pytest.approx(float(whole))
    page = trteval.report(["run"], explain_gap=True, out="page.html").path.read_text()
    assert all(part in page for part in (*steps, *RULES))
