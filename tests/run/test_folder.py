import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import trteval
from tests.support.datasets import write
from tests.support.pycoco import plain_pycocotools, twelve
from trteval.data.predictions.results import CocoResults
from trteval.run import folder
from trteval.synthetic import MODEL_PATH

SAMPLE = Path(__file__).parents[1] / "samples" / "run-v1"


@pytest.fixture
def evaluate(shapes):
    defaults = {"device": "cpu", "plots": False, "max_det": 20}
    return lambda **options: trteval.evaluate(MODEL_PATH, shapes, **{**defaults, **options})


def everything(root="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(root).rglob("*")}


def test_a_run_reads_back_whole(evaluate):
    run = evaluate()
    loaded = trteval.load_run(shutil.move(run.folder, "elsewhere"))
    assert loaded.record == run.record
    data = folder.load_data(loaded)
    assert data.dataset.labels_sha256() == run.record.data.labels_sha256
    assert [len(found) for found in data.detections] == [image.nms.kept for image in data.images]
    np.testing.assert_array_equal(CocoResults.rounded(data.detections).xywh, data.results.xywh)


def test_the_sample_of_version_1_opens():
    run = trteval.load_run(SAMPLE)
    data = folder.load_data(run)
    assert (run.record.version, run.record.images, len(data.results)) == (2, 3, 30)
    assert data.dataset.labels_sha256() == run.record.data.labels_sha256
    expected = plain_pycocotools(SAMPLE / "truth.json", SAMPLE / "predictions.json")
    assert twelve(run.metrics.coco) == pytest.approx(expected)


@pytest.mark.parametrize("name", [folder.RECORD, *folder.DATA_FILES])
def test_damage_is_noticed(name):
    copy = Path(shutil.copytree(SAMPLE, "copy"))
    write(copy / name, (copy / name).read_bytes()[:-9])
    with pytest.raises(trteval.InputError, match=name):
        trteval.load_run(copy)


def test_a_later_version_is_refused():
    write("later/run.json", {**json.loads((SAMPLE / "run.json").read_text()), "version": 99})
    with pytest.raises(trteval.InputError, match=r"version is 99.*Upgrade"):
        trteval.load_run("later")


def test_each_run_takes_a_fresh_number(evaluate):
    assert evaluate().folder == Path("runs/eval-1")
    Path("runs/eval-7").mkdir()
    assert evaluate().folder == Path("runs/eval-8")


def test_an_earlier_run_is_replaced_only_when_asked(evaluate):
    evaluate(out="a/b", plots=True)
    write("a/b/notes.txt", "mine")
    before = everything()
    with pytest.raises(trteval.InputError, match="--overwrite"):
        evaluate(out="a/b")
    assert everything() == before

    evaluate(out="a/b", overwrite=True, iou=0.5)
    assert trteval.load_run("a/b").record.settings.nms.iou == 0.5
    assert sorted(os.listdir("a/b")) == sorted(["notes.txt", folder.RECORD, *folder.DATA_FILES])


@pytest.mark.parametrize(
    ("out", "message"), [("mine", "lost"), ("mine/truth.json", "cannot write here")]
)
def test_a_users_file_is_never_replaced(evaluate, out, message):
    write("mine/truth.json", "precious")
    with pytest.raises(trteval.InputError, match=message):
        evaluate(out=out, overwrite=True)
    assert everything() == {Path("mine"): False, Path("mine/truth.json"): b"precious"}


@pytest.mark.parametrize("options", [{}, {"out": "new"}, {"out": "old", "overwrite": True}])
def test_an_interruption_while_writing_leaves_nothing(evaluate, monkeypatch, options):
    evaluate(out="old")
    before = everything()
    monkeypatch.setattr(folder, "write_coco", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        evaluate(**options)
    assert everything() == before


def test_an_interruption_waits_for_the_files_to_be_moved(evaluate, monkeypatch):
    evaluate(out="old")
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *a: (signal.raise_signal(signal.SIGINT), replace(*a))
    )
    with pytest.raises(KeyboardInterrupt):
        evaluate(out="old", overwrite=True, iou=0.5)
    assert trteval.load_run("old").record.settings.nms.iou == 0.5
