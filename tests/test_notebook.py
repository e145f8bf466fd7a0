"""Results at a Python prompt and in a notebook, and the arguments that are natural there."""

import dataclasses
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import trteval
from tests.support.pages import Page
from trteval import InputError
from trteval.backends.tensorrt.manifest import read_manifest
from trteval.metrics.coco.figures import CocoClass
from trteval.synthetic import MODEL_PATH
from trteval.system.results import ClassRows

SAMPLES = Path(__file__).with_name("samples")
MARKUP = "<img src=x>\x1b[2J"


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    protocols = ["yolov5", "coco", "voc", "voc07", "yolov3"]
    out = tmp_path_factory.mktemp("run")
    return trteval.evaluate(MODEL_PATH, shapes, plots=False, protocol=protocols, out=out)


@pytest.fixture
def records(run):
    return json.loads((run.folder / "predictions.json").read_text())


def test_every_result_is_short_and_has_a_table(run, shapes, steps_in_process):
    tiny, on_cpu = SAMPLES / "ranges-v1" / "tiny.onnx", {"backend": "onnxruntime", "device": "cpu"}
    results = [
        *(run, run.record, run.metrics, run.metrics.coco, run.metrics.deployed),
        *(trteval.compare(run, run), trteval.explain(run, run), trteval.thresholds(run)),
        trteval.accept(MODEL_PATH, shapes, views=1, **on_cpu),
        trteval.bench(MODEL_PATH, shapes, frames=2, warmup=1),
        trteval.report(run, out="table.csv"),
        trteval.quantize(tiny, precision="fp16", out="fp16.onnx"),
        trteval.calibrate(tiny, tiny.with_suffix(".json")),
        trteval.Engine(Path("a"), read_manifest(SAMPLES / "engine-v1" / "shapes.engine"), True),
        trteval.Diagnosis(True, None, []),
        trteval.check(tiny),
        trteval.pack(MODEL_PATH, shapes, out="board"),
        trteval.check("runs/accept-1/fp16/model"),
        trteval.sweep(MODEL_PATH, shapes, precision="fp32", frames=2, warmup=0, **on_cpu),
    ]
    exported = [getattr(trteval, name) for name in trteval.__all__]
    assert set(filter(dataclasses.is_dataclass, exported)) <= set(map(type, results))
    for result in results:
        assert len(repr(result)) < 400 and repr(result).startswith(f"<{type(result).__name__} ")
        assert {"table", "dl", "p"} & {tag for tag, _ in Page(result._repr_html_()).tags}
    assert f"metrics.coco.ap={run.metrics.coco.ap:.4f}" in repr(run)
    assert "delta.ap.low=" in repr(trteval.compare(run, run))
    assert "simulated" in results[8]._repr_html_()


@pytest.mark.parametrize("protocol", ["yolov5", "coco", "voc", "voc07", "yolov3", "deployed"])
def test_classes_by_name_and_as_a_frame(run, protocol):
    for one in (run, trteval.load_run(run.folder), pickle.loads(pickle.dumps(run))):
        rows = getattr(one.metrics, protocol).per_class
        assert rows[rows[2].name] is rows[2] and rows[2].name in rows and "cat" not in rows
        assert rows == list(rows) and rows[1:3] == [rows[1], rows[2]] and rows[1] in rows
        assert rows.to_dicts() == one.to_dict()["metrics"][protocol]["per_class"]
        assert rows.to_frame()["name"].tolist() == [row.name for row in rows]
    with pytest.raises(KeyError, match=r"no classes are named 'cat'.*disc"):
        rows["cat"]


def test_intervals_become_columns(run):
    rows = trteval.compare(run, run).delta.per_class
    rows[0] = dataclasses.replace(rows[0], precision=None)
    frame = rows.to_frame()
    assert frame["ap.reference"].tolist() == [row.ap.reference for row in rows]
    assert "precision" not in frame and frame["precision.low"].isna().tolist()[:2] == [True, False]


def test_a_repeated_name_is_no_index():
    with pytest.raises(KeyError, match="2 classes are named 'a'"):
        ClassRows([CocoClass("a", 0, 0), CocoClass("a", 1, 1)])["a"]


def test_without_pandas(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match="to_dicts"):
        run.metrics.coco.per_class.to_frame()


def test_names_stay_text(run):
    coco = dataclasses.replace(run.metrics.coco, per_class=[CocoClass(MARKUP, 0.5, None)])
    for result in (coco, coco.per_class, trteval.Run(Path(MARKUP), run.record)):
        assert "&lt;img src=x&gt;" in result._repr_html_() and "<img" not in result._repr_html_()
        assert "\x1b" not in repr(result) + result._repr_html_()


def test_limits_as_a_dictionary(run):
    Path("limits.yaml").write_text(
        "version: 1\nmax_drop: 0.5\nmin_class_recall: {disc: 99.9}\nmax_nonfinite: 0\n"
    )
    limits = {"max_drop": np.float32(0.5), "min_class_recall": {"disc": 99.9}, "max_nonfinite": 0}
    expected = trteval.compare(run, run, limits="limits.yaml")
    assert trteval.compare(run, run, limits=limits) == expected and len(expected.checks) >= 3


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({}, "sets no limit"),
        ({"max_dorp": 1}, "Did you mean max_drop"),
        ({"min_recall": 0.9}, "looks like a fraction"),
        ({"max_drop": True}, "plain number"),
        ({"max_drop": None}, "no value"),
        ({"max_drop": float("nan")}, "from 0 to 100"),
        ({"deploy_conf": 0.3}, "only pins thresholds"),
        (1.5, "a file or a dictionary"),
    ],
)
def test_bad_limits(run, limits, message):
    with pytest.raises(InputError, match=message):
        trteval.compare(run, run, limits=limits)


def test_a_list_scores_as_its_file(run, records, shapes):
    for row in records[::2]:
        row |= {"bbox": np.array(row["bbox"]), "category_id": np.int64(row["category_id"])}
    scored = trteval.score(records, shapes, plots=False)
    assert scored.metrics.coco == run.metrics.coco
    assert trteval.load_run(scored.folder).record.predictions.path == "a list of results"
    assert trteval.compare(run, scored).delta.ap.value == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([{"image_id": 1}], "^The list of results.*category_id"),
        ([{"image_id": 99, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 1}], "^The list.*99"),
        ([{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": np.nan}], "NaN"),
        ((row for row in ()), "a path, or a list.*generator"),
        (None, "^The list of results"),
    ],
)
def test_a_bad_list(given, message, shapes):
    with pytest.raises(InputError, match=message):
        trteval.score(given, shapes)
