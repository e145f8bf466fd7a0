import hashlib

import numpy as np
import pytest

import trteval
from tests.support.datasets import coco_content, coco_file, write
from tests.support.models import constant_model, demo_variant, head_with
from tests.support.pycoco import plain_pycocotools, twelve
from trteval.run.folder import load_data
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.pictures import NAMES

CAT_BOX, DOG_BOX = [10, 10, 20, 20], [40, 40, 20, 20]


def evaluate(model, data, **options):
    return trteval.evaluate(model, data, **{"device": "cpu", "plots": False, **options})


def test_batch_size_and_threads_change_nothing(shapes):
    expected = evaluate(MODEL_PATH, shapes, workers=1, threads=1)
    assert expected.metrics.coco.ap > 0.5
    for run in (
        evaluate(MODEL_PATH, shapes, batch=4, workers=7, threads=2),
        evaluate(MODEL_PATH, shapes, batch=16),
        evaluate(demo_variant("three.onnx", batch=3), shapes),
    ):
        assert run.record.images == 11
        assert run.record.counts == expected.record.counts
        assert twelve(run.metrics.coco) == pytest.approx(twelve(expected.metrics.coco), abs=1e-6)
        assert run.metrics.yolov5.map == pytest.approx(expected.metrics.yolov5.map, abs=1e-6)


@pytest.mark.parametrize("metadata", [{}, {"names": str(list(NAMES))}])
def test_names_as_a_list_or_absent(shapes, metadata):
    run = evaluate(demo_variant("m.onnx", metadata=metadata), shapes)
    assert run.metrics == evaluate(MODEL_PATH, shapes).metrics
    assert run.record.settings.class_rule == ("name" if metadata else "order")


def test_classes_are_renumbered_and_the_others_left_out():
    rows = [[*CAT_BOX, 1, 0, 0, 0.9], [*DOG_BOX, 1, 0.8, 0.7, 0]]
    model = constant_model("m.onnx", head_with(rows, 3), names=["dog", "bird", "cat"])
    run = evaluate(model, coco_file())
    assert run.metrics.coco.ap == pytest.approx(1)
    assert (run.record.counts.detections, run.record.counts.detections_of_other_classes) == (2, 1)
    assert [pair.category_id for pair in run.record.class_map] == [20, None, 10]


def test_no_detections_score_zero():
    run = evaluate(constant_model("m.onnx", head_with([], 2)), coco_file(), plots=True)
    yolov5 = run.metrics.yolov5
    assert (yolov5.map, yolov5.precision, yolov5.recall, run.metrics.coco.ap) == (0, 0, 0, 0)
    assert "no detections" in run.record.warnings[0]
    assert trteval.score(run.folder / "predictions.json", coco_file()).metrics == run.metrics


@pytest.mark.parametrize(
    ("rows", "options", "warning"),
    [
        ([[*CAT_BOX, np.nan, 1, 0]], {}, "1 image: 'a.png'"),
        ([[*CAT_BOX, 1, 1, 1]], {"max_candidates": 1}, "--max-candidates"),
        ([[*CAT_BOX, 1, 1, 1]], {"max_det": 1}, "--max-det"),
        ([[*CAT_BOX, 1, 1, 1]], {"conf": 0.25}, "curves short"),
    ],
)
def test_what_could_mislead_is_warned_of(rows, options, warning):
    run = evaluate(constant_model("m.onnx", head_with(rows, 2)), coco_file(), **options)
    assert warning in " ".join(run.record.warnings)


def test_the_record_ties_the_figures_to_their_inputs(shapes):
    run = evaluate(MODEL_PATH, shapes, iou=0.6)
    record = run.record
    assert record.model.sha256 == hashlib.sha256(MODEL_PATH.read_bytes()).hexdigest()
    assert record.settings.nms.iou == 0.6
    assert (record.backend.device, record.backend.simulated) == ("cpu", False)
    assert list(record.timings.per_image_ms) == [
        *("decode", "letterbox", "preprocess", "inference", "nms", "rescale")
    ]
    first = load_data(run).images[0]
    assert first.sha256 == hashlib.sha256((shapes.parent / "0000.jpg").read_bytes()).hexdigest()
    stored = (run.folder / "truth.json", run.folder / "predictions.json")
    assert plain_pycocotools(*stored) == twelve(run.metrics.coco)


def test_score_needs_no_images_and_repeats_the_coco_figures(shapes):
    run = evaluate(MODEL_PATH, shapes)
    alone = write("alone/truth.json", shapes.read_bytes())
    again = trteval.score(run.folder / "predictions.json", alone)
    assert again.metrics.coco == run.metrics.coco
    assert again.record.data.labels_sha256 == run.record.data.labels_sha256


def test_score_letterboxes_the_labels_only_when_asked():
    content = coco_content()
    content["images"][0].update(width=1000, height=55)  # 64x3 at 64, so x grows by 17%
    rows = [{**annotation, "score": 0.001} for annotation in content["annotations"][1:]]
    content["annotations"] = content["annotations"][1:]
    files = write("found.json", rows), write("truth.json", content)
    assert trteval.score(*files, plots=False).metrics.yolov5.map == pytest.approx(0.995)
    stretched = trteval.score(*files, imgsz=64, plots=False).metrics
    assert stretched.yolov5.map < 0.3 and stretched.coco.ap == pytest.approx(1)


def test_normalised_labels_are_refused():
    content = coco_content()
    for annotation in content["annotations"]:
        annotation["bbox"] = [value / 64 for value in annotation["bbox"]]
    with pytest.raises(trteval.InputError, match="in pixels"):
        trteval.score(write("found.json", []), coco_file(content))


def test_an_earlier_keyword_is_pointed_to_its_successor(shapes):
    with pytest.raises(TypeError, match="Did you mean 'single_label'"):
        trteval.evaluate(MODEL_PATH, shapes, multi_label=False)
