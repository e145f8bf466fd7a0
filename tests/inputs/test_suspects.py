"""Inputs that can be scored and are probably not what was meant get a stored warning."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import trteval
from tests.support.commands import cli, mentions, refusal
from tests.support.datasets import coco_content, coco_file, picture, write, yolo_file
from tests.support.layouts import voc_object, voc_xml
from tests.support.models import constant_model, head_with
from tests.support.pycoco import twelve

CAT = {"image_id": 7, "category_id": 10, "bbox": [0, 0, 20, 22], "score": 0.9}
DOG = {"image_id": 7, "category_id": 20, "bbox": [30, 31, 20, 20], "score": 0.001}


def score(rows=(CAT, DOG), content=None, **options):
    run = trteval.score(write("p.json", list(rows)), coco_file(content), plots=False, **options)
    return trteval.load_run(run.folder)


def test_clean_inputs_get_no_warning():
    assert score().record.warnings == score([{**CAT, "score": 1}, DOG]).record.warnings == []


def test_labels_among_the_predictions_get_no_verdict():
    clean, labels = score(), coco_content()["annotations"]
    hybrid = score([CAT, DOG, *({**label, "score": 1} for label in labels)])
    [warning] = hybrid.record.warnings
    assert mentions(warning, "2 of them", "--save-hybrid") and hybrid.metrics.coco.ap > 0.999
    for runs in ((clean, hybrid), (hybrid, clean)):
        folders = [run.folder for run in runs]
        assert "--save-hybrid" in refusal("compare", *folders, "--max-drop=1")
        assert cli("compare", *folders).exit_code == 0
    report = ["report", hybrid.folder, "--reference", clean.folder, "--max-drop=1", "--out=r.md"]
    assert "--save-hybrid" in refusal(*report)
    [warning] = score([DOG, *({**label, "score": 0.7} for label in labels)]).record.warnings
    assert "copies of 2 labels" in warning


def test_repeats_are_counted():
    [warning] = score([CAT, DOG, CAT, DOG, CAT, {**CAT, "score": 0.8}]).record.warnings
    assert "3 exact repeats" in warning


@pytest.mark.parametrize(
    ("change", "fact"),
    [
        ({"area": 0}, "area does not fit the box in 1 label"),
        ({"area": 0.1}, "area does not fit the box in 1 label"),
        ({"area": 1600}, "area does not fit the box in 1 label"),
        ({"ignore": 1}, "'ignore' on 1 label"),
        ({"ignore": True}, "'ignore' on 1 label"),
        ({"ignore": 0, "area": 90}, ""),
        ({"ignore": 1, "iscrowd": 1}, ""),
    ],
)
def test_odd_labels_are_counted_and_scored_as_they_are(change, fact):
    (content := coco_content())["annotations"][0].update(change)
    run = score(content=content)
    assert [fact in warning for warning in run.record.warnings] == [True] * bool(fact)
    if fact.startswith("'ignore'"):
        assert twelve(run.metrics.coco) == twelve(score().metrics.coco)


@pytest.mark.parametrize(("brightest", "warnings"), [(4095, 1), (65535, 0)])
def test_a_16_bit_image_that_uses_few_bits(brightest, warnings):
    data = coco_file()
    cv2.imwrite("set/a.png", np.full((64, 64), brightest, np.uint16))
    run = trteval.evaluate(constant_model("m.onnx", head_with([], 2)), data, plots=False)
    assert sum("1 16-bit image nearly black" in one for one in run.record.warnings) == warnings


@pytest.mark.parametrize("kind", ["coco", "voc"])
def test_score_checks_the_images_at_hand_as_eval_does(kind):
    xml = voc_xml(voc_object("cat", [2, 2, 20, 20]))
    data = coco_file() if kind == "coco" else write("set/a.xml", xml).parent
    picture("set/a.png", 32, 32)
    write("p/a.txt", "0 0.2 0.2 0.3 0.3 0.9")
    model = constant_model("m.onnx", head_with([], 2), names=["cat", "dog"])
    said = refusal("eval", model, "--data", data)
    assert mentions(said, "32x32", "64x64") and said.endswith(refusal("score", "p", "--data", data))
    Path("pics").mkdir()
    Path("set/a.png").rename("pics/a.png")
    assert cli("score", "p", "--data", data, "--no-plots").exit_code == 0
    assert "32x32" in refusal("score", "p", "--data", data, "--images=pics")


def test_eval_and_score_draw_the_same_subset_of_the_images_at_hand():
    content = coco_content()
    content["images"] += [
        {"id": n, "file_name": f"{n}.png", "width": 9, "height": 9} for n in range(5)
    ]
    assert score(content=content, subset=1).record.data.left_out == {"missing": 5}


def footage(objects, frames, step, guess):
    """Each (class, left) in each frame, moving by `step`. It is detected as `guess[class]`."""
    content, rows = {"images": [], "annotations": []}, []
    content["categories"] = [{"id": 10 + n, "name": f"kind{n}"} for n in range(4)]
    for frame in range(frames):
        content["images"].append({"id": frame, "width": 4000, "height": 100})
        for kind, left in objects:
            label = {
                "image_id": frame,
                "category_id": 10 + kind,
                "bbox": [left + frame * step, 9, 40, 40],
            }
            content["annotations"].append(label)
            box = np.add(label["bbox"], [1, 2, 0, 0]).tolist()
            rows.append({**label, "category_id": 10 + guess[kind], "bbox": box, "score": 0.9})
    return ["score", write("p.json", rows), "--data", write("t.json", content), "--no-plots"]


@pytest.mark.parametrize("step", [0, 5, 35], ids=["copies", "video", "fast video"])
def test_one_confusion_in_many_images_is_no_wrong_order(step):
    for objects in ([(0, 0), (1, 1000), (2, 2000)], [(2, 0)]):
        result = cli(*footage(objects, 47, step, guess=[0, 1, 3]))
        assert result.exit_code == 0 and "order" not in result.stderr


def test_a_wrong_order_is_still_found():
    among_right_ones = [(0, 0), (0, 50), (1, 100), (2, 1000), (3, 2000)]
    assert "another order" in refusal(*footage(among_right_ones, 5, 200, guess=[0, 1, 3, 2]))
    assert "another order" in refusal(*footage([(2, 0), (3, 99)], 5, 0, guess=[0, 1, 3, 2]))


@pytest.mark.parametrize("name", ["", " ", None])
def test_a_class_needs_a_name(name):
    model = constant_model("m.onnx", head_with([], 2))
    assert "empty or null" in refusal("eval", model, "--data", coco_file(coco_content(["a", name])))
    config = f"val: images/val\nnames: [a, {json.dumps(name)}]"
    assert "empty or null" in refusal("eval", model, "--data", yolo_file(config=config))
    named = constant_model("n.onnx", head_with([], 2), names=["cat", name])
    assert "name" in refusal("eval", named, "--data", coco_file())
