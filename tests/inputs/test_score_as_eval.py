"""`score` on an `eval`'s detections gives that run's figures, however mapped or written."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trteval
from tests.support.commands import mentions, refusal
from tests.support.datasets import coco_content, coco_file, write
from tests.support.models import constant_model, head_with

NAMES = ["cat", "dog", "owl"]
ROWS = [
    [10, 11, 20, 20, 1, 0.9, 0, 0, 0],
    [40, 40, 20, 22, 1, 0, 0.8, 0, 0],
    [10, 50, 16, 18, 1, 0, 0, 0.7, 0],
    [50, 10, 16, 16, 1, 0.6, 0, 0, 0],
    [30, 10, 10, 10, 1, 0, 0, 0, 0.5],
]
MODEL_NAMES = [*NAMES, "fox"]


def inputs(names=MODEL_NAMES):
    content = coco_content(NAMES)
    third = {"id": 3, "image_id": 7, "category_id": 20, "bbox": [2, 42, 16, 16]}
    content["annotations"].append(third)
    return constant_model("m.onnx", head_with(ROWS, 4), names=names), coco_file(content)


def figures(run):
    metrics = run.metrics
    return [
        asdict(one) for one in (metrics.coco, metrics.deployed, metrics.voc)
    ], metrics.yolov5.map


OPTIONS = {"protocol": ["coco", "yolov5", "voc"], "plots": False}


@settings(max_examples=15)
@given(st.permutations(range(4)), st.sets(st.sampled_from(NAMES), max_size=2), st.booleans())
def test_under_every_class_map(order, dropped, by_index):
    model, data = inputs(None if by_index else MODEL_NAMES)
    targets = [str(n) if by_index else MODEL_NAMES[n] for n in order]
    pairs = {name: "" if name in dropped else to for name, to in zip(NAMES, targets, strict=False)}
    run = trteval.evaluate(model, data, class_map=pairs, **OPTIONS)
    scored = trteval.score(run.folder / "predictions.json", data, class_map=pairs, **OPTIONS)
    assert figures(scored) == figures(run)


@pytest.mark.parametrize(
    "pairs", [{"dog": ""}, {"cat": "", "owl": ""}, {"cat": "dog", "dog": "cat"}]
)
def test_a_class_map_may_be_left_to_score(pairs):
    model, data = inputs()
    expected = figures(trteval.evaluate(model, data, class_map=pairs, **OPTIONS))
    own = trteval.evaluate(model, data, **OPTIONS).folder / "predictions.json"
    assert figures(trteval.score(own, data, class_map=pairs, **OPTIONS)) == expected
    rows = [
        {**row, "category_id": row["category_id"] // 10 - 1} for row in json.loads(own.read_text())
    ]
    options = {"names": write("names.txt", "\n".join(NAMES)), "class_map": pairs, **OPTIONS}
    assert figures(trteval.score(write("from0.json", rows), data, **options)) == expected


def test_a_class_that_the_run_left_out_is_not_silently_missed():
    model, data = inputs()
    run = trteval.evaluate(model, data, class_map={"dog": ""}, **OPTIONS)
    scored = trteval.score(run.folder / "predictions.json", data, **OPTIONS)
    assert mentions(scored.record.warnings[0], "'dog'", "--class-map")


def test_a_number_in_a_class_map_is_the_files_own_id():
    data, found = coco_file(), {"image_id": 7, "bbox": [0, 0, 20, 21], "score": 0.9}
    categories = [{"id": 1, "name": "feline"}, {"id": 0, "name": "canine"}]
    file = write("p.json", {"categories": categories, "annotations": [{**found, "category_id": 1}]})
    run = trteval.score(file, data, class_map={"cat": "1", "dog": "0"}, plots=False)
    assert run.metrics.deployed.precision == 1
    write("p/a.txt", "feline 0.9 0 0 20 21")
    assert "no class 0" in refusal("score", "p", "--data", data, "--class-map=cat=0")


def test_names_may_be_the_models_where_the_labels_have_their_own():
    write("truth/a.txt", "cat 0 0 20 20")
    write("p/a.txt", "1 0.9 0 0 20 21")
    options = {"names": write("n.txt", "canine\nfeline"), "class_map": {"cat": "feline"}}
    assert trteval.score("p", "truth", plots=False, **options).metrics.deployed.precision == 1


def wrapped(rows):
    return write("p.json", {"annotations": rows})


def wrapped_with_its_own_ids(rows):
    rows = [{**row, "image_id": 0, "category_id": 40 - row["category_id"]} for row in rows]
    categories = [{"id": 30 - 10 * n, "name": name.title()} for n, name in enumerate(NAMES)]
    images = [{"id": 0, "file_name": "C:\\val\\a.png"}]
    return write("p.json", {"images": images, "annotations": rows, "categories": categories})


def corner_text(rows, name=lambda n: NAMES[n], file="a.txt"):
    lines = [
        f"{name(row['category_id'] // 10 - 1)} {row['score']} {x} {y} {x + w} {y + h}\r\n"
        for row in rows
        for x, y, w, h in [row["bbox"]]
    ]
    return write(f"p/{file}", "".join(lines)).parent


def numbered_corner_text(rows):
    return corner_text(rows, str, "a.png.txt")


@pytest.mark.parametrize(
    "form", [wrapped, wrapped_with_its_own_ids, corner_text, numbered_corner_text]
)
def test_in_every_form(form):
    model, data = inputs()
    run = trteval.evaluate(model, data, **OPTIONS)
    rows = json.loads((run.folder / "predictions.json").read_text())
    scored = trteval.score(form(rows), data, **OPTIONS)
    assert figures(scored) == figures(run)
    assert json.loads((scored.folder / "predictions.json").read_text()) == rows


def test_a_name_that_could_be_a_class_that_was_never_detected_is_not_guessed():
    _, data = inputs()
    write("p/a.txt", "kitten 0.9 0 0 20 21\ndog 0.8 2 42 18 59\n")
    assert mentions(refusal("score", "p", "--data", data), "'cat'", "'kitten'", "--class-map")
    run = trteval.score(Path("p"), data, class_map={"cat": "kitten"}, plots=False)
    assert (run.metrics.deployed.precision, run.metrics.deployed.recall) == (1, 2 / 3)
