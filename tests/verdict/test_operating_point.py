import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import trteval
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.datasets import write
from tests.support.made_up import SAMPLES
from tests.support.runs import counted_case, random_case, scored
from trteval.run.bench import load_benches
from trteval.synthetic import MODEL_PATH

QUICK = {"plots": False, "max_det": 20, "protocol": ["yolov5"]}
ACCEPT = ["--backend=onnxruntime", "--frames=2", "--warmup=0", "--max-det=20", "--confidence=0"]


def limits(**values):
    return write("limits.yaml", {"version": 1, **values})


def test_each_class_is_counted_at_its_own_confidence():
    case = counted_case({"cat": ([0.9, 0.6, 0.3, 0], [0.7, 0.2]), "dog": ([0.3] * 2, [0.4] * 3)})
    run = trteval.load_run(scored("a", *case, class_conf={"cat": 0.5}))
    cat, dog = run.metrics.deployed.per_class
    assert (cat.conf, cat.true_positives, cat.false_positives, cat.false_negatives) == (
        0.5,
        2,
        1,
        2,
    )
    assert (cat.precision, cat.recall, cat.false_positives_per_image) == (2 / 3, 0.5, 0.25)
    assert (dog.conf, dog.precision, dog.recall, dog.labels) == (0.25, 0.4, 1, 2)
    assert run.metrics.deployed.recall == 4 / 6
    trteval.report(run, out="report.html")
    assert mentions(Path("report.html").read_text("utf-8"), "Operating points", "66.7", "0.750")
    files = ["a-in/found.json", "--data=a-in/truth.json"]
    assert mentions(refusal("score", *files, "--class-conf=cta=0.5"), "'cta'", "'cat'")
    assert "from 0 to 1" in refusal("score", *files, "--class-conf=cat=50")


def test_floors_and_drops_for_named_classes():
    before = {"cat": ([0.9] * 40, []), "dog": ([0.9] * 40, [])}
    after = {"cat": ([0.9] * 20 + [0] * 20, []), "dog": ([0.9] * 40, [0.9] * 10)}
    runs = scored("a", *counted_case(before)), scored("b", *counted_case(after))
    for key, limit, cat, dog in [
        ("min_class_recall", 90, "fail", "pass"),
        ("min_class_precision", 90, "pass", "fail"),
        ("min_class_ap", 60, "fail", "pass"),
        ("max_class_recall_drop", 10, "fail", "pass"),
        ("max_class_recall_drop", 50, "inconclusive", "pass"),
        ("max_class_recall_drop", 5, "fail", "inconclusive"),  # 40 labels cannot rule 5 points out
        ("max_class_precision_drop", 2, "inconclusive", "fail"),
        ("max_class_precision_drop", 40, "pass", "pass"),
        ("max_class_false_per_image", 0.2, "pass", "fail"),
    ]:
        named = limits(**{key: dict.fromkeys(["cat", "dog", "yak"], limit)})
        checks = trteval.compare(*runs, limits=named).checks
        assert [(one.subject, one.status) for one in checks if one.limit == key] == [
            ("cat", cat),
            ("dog", dog),
            ("yak", "unmeasured"),
        ]
        every = trteval.compare(*runs, limits=limits(**{key: limit})).checks[0]
        assert every.status == min(cat, dog, key=["fail", "inconclusive", "pass"].index)
    cat, dog = trteval.compare(*runs).delta.per_class
    assert cat.recall.low < cat.recall.value == -0.5 < cat.recall.high < 0
    assert 0 < dog.false_positives_per_image.low < dog.false_positives_per_image.value == 0.25


def test_two_classes_of_one_name_are_judged_apart():
    def run(out, first, second):
        dataset, results = counted_case({"cat": (first, []), "other": (second, [])})
        dataset.categories[1] = replace(dataset.categories[1], name="cat")
        return scored(out, dataset, results)

    runs = run("a", [0.9] * 40, [0.9] * 40), run("b", [0.9] * 30 + [0] * 10, [0] * 40)
    assert trteval.compare(*runs, limits=limits(max_class_recall_drop=50)).verdict == "fail"


def test_a_candidate_is_judged_at_its_own_thresholds():
    dataset, results = random_case(0, images=40)
    halved = replace(results, score=results.score / 2)
    first, same = scored("a", dataset, results), scored("b", dataset, halved)
    own = scored("c", dataset, halved, deploy_conf=0.125)
    strict = limits(max_recall_drop=0, max_precision_drop=0)
    assert trteval.compare(first, same, limits=strict).verdict == "fail"
    for run, options in [
        (own, {}),
        (same, {"candidate_conf": 0.125}),
        (same, {"match_conf": True}),
    ]:
        result = trteval.compare(first, run, limits=strict, **options)
        assert (result.verdict, result.candidate.thresholds.conf) == ("pass", 0.125)
        assert result.reference.thresholds.conf == 0.25
    assert mentions(cli("compare", first, own).output, "its own", "0.25", "0.125")
    pinned = trteval.compare(first, own, limits=limits(max_recall_drop=0, deploy_conf=0.25))
    assert pinned.verdict == "fail" and mentions(" ".join(pinned.warnings), "0.125", "pin")
    for option in ("--candidate-conf=0.1", "--match-conf", "--candidate-class-conf=class0=0.1"):
        assert "pin" in refusal("compare", first, own, "--limits=limits.yaml", option)


def test_other_confidences_equal_an_evaluation_at_them(shapes):
    first = trteval.evaluate(MODEL_PATH, shapes, **QUICK)
    own = {first.metrics.deployed.per_class[0].name: 0.9}
    second = trteval.evaluate(MODEL_PATH, shapes, deploy_conf=0.02, class_conf=own, **QUICK)
    moved = trteval.compare(first, first, candidate_conf=0.02, candidate_class_conf=own)
    assert moved.candidate.deployed == second.metrics.deployed != first.metrics.deployed
    both, again = [first.folder] * 2, "Evaluate it again"
    assert again in refusal("compare", *both, "--limits", limits(min_ap=2, deploy_iou=0.6))
    assert again in refusal("compare", *both, "--candidate-conf=0.001")


def test_a_released_run_knows_only_higher_confidences():
    old = [SAMPLES / "run-v1"] * 2
    found = trteval.compare(*old, candidate_conf=0.9, confidence=0)
    assert found.candidate.deployed.recall < found.reference.deployed.recall
    assert "Evaluate it again" in refusal("compare", *old, "--candidate-conf=0.1")


def test_what_ships_has_the_thresholds_that_were_judged(shapes, steps_in_process):
    name = json.loads(shapes.read_text())["categories"][0]["name"]
    pins = limits(
        min_class_recall={name: 10}, min_precision=10, class_conf={name: 0.3}, deploy_iou=0.5
    )
    command = ["accept", MODEL_PATH, "--data", shapes, *ACCEPT, "--limits", pins]
    [one] = cli_json(*command, "--candidate-conf=0.1")["candidates"]
    assert load_benches(trteval.load_run("runs/accept-1/fp16"))[0].deployed.conf == 0.1
    shipped = json.loads(Path(one["file"]).with_name("deployment.json").read_text())
    assert (shipped["nms"]["conf"], shipped["nms"]["iou"]) == (0.1, 0.5)
    assert shipped["class_conf"] == one["comparison"]["candidate"]["thresholds"]["class_conf"]
    assert shipped["class_conf"] == {name: 0.3}
    assert mentions(refusal(*command, "--deploy-iou=0.2"), "pins", "--deploy-iou")


def test_common_images_equal_runs_of_just_those():
    dataset, results = random_case(0, images=60)
    fewer = results[np.flatnonzero(np.arange(len(results)) % 10)]

    def part(out, rows, start, stop):
        images = np.arange(start, stop)
        return scored(out, dataset.of_images(images), rows.of_images(images))

    runs = part("a", results, 0, 50), part("b", fewer, 20, 60)
    assert "--common-images" in refusal("compare", *runs)
    found = trteval.compare(*runs, common_images=True)
    whole = trteval.compare(
        part("c", results, 20, 50), part("d", fewer, 20, 50), common_images=True
    )
    assert (found.images, found.partial, whole.partial) == (30, True, False)
    assert (found.delta, found.agreement) == (whole.delta, whole.agreement)
    options = ["--common-images", "--max-drop=99"]
    shown = cli("compare", *runs, *options, "--junit=junit.xml").stdout
    [_, row] = cli_json("report", "b", "--reference=a", *options, "--out=report.html")["rows"]
    written = (Path(file).read_text("utf-8") for file in ("junit.xml", "report.html"))
    assert row["partial"] and all("PARTIAL" in text for text in (shown, *written))
    assert "in common" in refusal("compare", "a", part("e", results, 50, 60), "--common-images")
