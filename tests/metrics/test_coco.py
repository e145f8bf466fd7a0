import json
import logging
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import trteval
from tests.support.commands import cli
from tests.support.datasets import coco_content, write
from tests.support.pycoco import plain_pycocotools, twelve
from tests.support.runs import random_case, scored
from trteval.metrics.coco import reference
from trteval.metrics.coco.reference import PycocotoolsScorer
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.dataset import write_dataset

both_scorers = pytest.mark.parametrize("scorer", ["pycocotools", "fast"])


def assert_as_plain(run, truth, predictions):
    """pycocotools must give the same bits."""
    tolerance = 1e-9 * (run.record.settings.coco_eval == "fast")
    expected = plain_pycocotools(truth, predictions)
    assert twelve(run.metrics.coco) == pytest.approx(expected, abs=tolerance, rel=0)


@both_scorers
@pytest.mark.parametrize("seed", range(5))
def test_the_figures_are_those_of_plain_pycocotools(seed, scorer):
    """With crowds, tied scores, empty images, unsorted ids and a class without labels."""
    rng = np.random.default_rng(seed)
    image_ids = rng.permutation(50)[:12].tolist()
    annotations, rows = [], []
    for number in range(1, 60):
        box = rng.integers([0, 0, 5, 5], [100, 100, 150, 150])
        where = {"image_id": image_ids[rng.integers(9)], "category_id": int(rng.choice([1, 5, 9]))}
        extra = {"id": number, "area": box[2] * box[3] * 0.8, "iscrowd": int(rng.random() < 0.15)}
        annotations.append({**where, **extra, "bbox": box.tolist()})
        for _ in range(rng.integers(5)):
            wrong = {
                "image_id": image_ids[rng.integers(11)],
                "category_id": int(rng.choice([1, 2])),
            }
            moved = {"bbox": (box + rng.integers(0, 9, 4)).tolist(), "score": rng.integers(9) / 8}
            rows.append({**(where if rng.random() < 0.7 else wrong), **moved})
    content = {
        "info": {},
        "images": [{"id": n, "file_name": "x", "width": 250, "height": 250} for n in image_ids],
        "categories": [{"id": n, "name": str(n)} for n in (9, 1, 2, 5)],
        "annotations": annotations,
    }
    truth, predictions = write("truth.json", content), write("found.json", rows)
    run = trteval.score(predictions, truth, plots=False, coco_eval=scorer)
    assert_as_plain(run, truth, predictions)


@pytest.mark.parametrize(
    "shape",
    [{"images": 70}, {"images": 64, "detections": 2}, {"classes": 1, "detections": 250}],
    ids=["several parts", "sparse", "past the cap"],
)
def test_larger_sets(shape):
    case = random_case(1, ties=True, **shape)
    runs = [trteval.load_run(scored(one, *case, coco_eval=one)) for one in ("pycocotools", "fast")]
    for run in runs:
        assert_as_plain(run, "fast-in/truth.json", "fast-in/found.json")
    slow, quick = ([(one.ap, one.ap50) for one in run.metrics.coco.per_class] for run in runs)
    np.testing.assert_allclose(quick, slow, atol=1e-9, rtol=0)


@both_scorers
def test_no_detections_score_zero(scorer):
    files = write("found.json", []), write("truth.json", coco_content())
    shown = cli("score", files[0], "--data", files[1], "--no-plots", "--coco-eval", scorer).stdout
    assert ("coco: pycocotools" in shown) == (scorer == "pycocotools")
    coco = trteval.load_run("runs/score-1").metrics.coco
    assert (coco.ap, coco.ar100, coco.ap_large) == (0, 0, None)


def test_images_are_matched_while_the_model_runs(monkeypatch):
    truth, matched = write_dataset(Path("set"), 70), []
    match_next = PycocotoolsScorer._match_next
    monkeypatch.setattr(
        PycocotoolsScorer, "_match_next", lambda *a: (matched.append(1), match_next(*a))
    )

    def progress(task, done, total):
        assert task != "Detecting" or len(matched) == done // 32

    run = trteval.evaluate(MODEL_PATH, truth, plots=False, max_det=20, progress=progress)
    assert len(matched) == 3
    assert_as_plain(run, run.folder / "truth.json", run.folder / "predictions.json")


@pytest.mark.parametrize(("long_wait", "said"), [(1e-6, 1), (reference._LONG_WAIT_S, 0)])
@pytest.mark.parametrize("verb", ["score", "evaluate"])
def test_a_long_wait_names_the_fast_scorer_first(
    verb, long_wait, said, shapes, monkeypatch, caplog
):
    given = MODEL_PATH
    if verb == "score":
        given = trteval.evaluate(given, shapes, plots=False).folder / "predictions.json"
    monkeypatch.setattr(reference, "_LONG_WAIT_S", long_wait)

    def progress(task, *_):
        assert task == "Loading" or caplog.text.count("--coco-eval fast") == said

    with caplog.at_level(logging.INFO, "trteval"):
        getattr(trteval, verb)(given, shapes, plots=False, progress=progress)
    assert caplog.text.count("--coco-eval fast") == said


@pytest.mark.parametrize(("images", "said"), [(500, False), (50_000, True)])
def test_many_images_are_slow_with_few_detections_too(images, said, monkeypatch, caplog):
    monkeypatch.setattr("trteval.system.children.usable_cores", lambda: 1)
    dataset = random_case(0, images=50)[0].of_images(np.arange(images) % 50)
    with caplog.at_level(logging.INFO, "trteval"), closing(PycocotoolsScorer(dataset)) as scorer:
        scorer.expect(images)
    assert ("--coco-eval fast" in caplog.text) == said


def test_scoring_loads_no_model_library():
    files = write("found.json", []), write("truth.json", coco_content())
    code = "import json, sys, trteval; trteval.score(*sys.argv[1:], plots=False)\n"
    code += "import trteval.cli.console, trteval.reports.present.run, trteval.workflows.compare\n"
    code += "print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code, *files]))
    assert "numpy" in loaded and not {"onnx", "onnxruntime", "matplotlib", "numba"} & set(loaded)


@both_scorers
def test_perfect_predictions_score_one_whatever_the_annotation_ids(scorer):
    content = coco_content()
    rows = [{**annotation, "score": 1} for annotation in content["annotations"]]
    for annotation in content["annotations"]:
        annotation["id"] = 0
    files = write("found.json", rows), write("truth.json", content)
    run = trteval.score(*files, plots=False, coco_eval=scorer)
    assert run.metrics.coco.ap == pytest.approx(1)
    assert run.metrics.coco.ap_large is None
