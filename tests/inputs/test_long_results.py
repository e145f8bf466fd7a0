"""A results file is parsed a part at a time, and is copied into the run where that is safe."""

import json

import pytest

import trteval
from tests.support.datasets import coco_content, write
from trteval.data.predictions import results_file
from trteval.metrics import scores
from trteval.system import files

ROWS = [
    {"image_id": 7, "category_id": 10 + n % 2 * 10, "bbox": [n, 0, 20.5, 20], "score": 1 / (n + 2)}
    for n in range(30)
]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("extra", [None, "}, {", [{"a": 1}] * 2], ids=["plain", "text", "list"])
def test_a_list_of_several_parts(indent, extra, monkeypatch):
    monkeypatch.setattr(results_file, "ROWS_AT_ONCE", 7)
    many = [row | {"image_id": f"é{n // 4}", "extra": extra} for n, row in enumerate(ROWS)]
    text = json.dumps(many, indent=indent)
    rows = results_file.read_results(write("found.json", text))
    assert rows.is_plain and rows.sha256 == files.sha256_of(text.encode())
    assert [rows.image.values[n] for n in rows.image.index] == [row["image_id"] for row in many]
    assert [rows.category.values[n] for n in rows.category.index] == [10, 20] * 15
    assert rows.box.tolist() == [row["bbox"] for row in ROWS]
    assert rows.score.tolist() == [row["score"] for row in ROWS]

    del many[25]["score"]
    with pytest.raises(trteval.InputError, match=r"score.*\[25\]"):
        results_file.read_results(write("found.json", many))


@pytest.mark.parametrize(
    ("change", "copied"),
    [({}, True), ({"image_id": "7"}, False), ({"image_id": "a"}, False), ({"score": "1"}, False)],
)
def test_only_a_standard_file_is_copied(change, copied):
    found = write("found.json", json.dumps([ROWS[0] | change], indent=3))
    run = trteval.score(found, write("truth.json", coco_content()), plots=False)
    stored = (run.folder / "predictions.json").read_bytes()
    assert (stored == found.read_bytes()) == copied
    assert json.loads(stored) == [ROWS[0] | {"score": float((ROWS[0] | change)["score"])}]


def test_a_file_that_changes_while_it_is_scored(monkeypatch):
    found, tally = write("found.json", ROWS), scores.tally
    monkeypatch.setattr(scores, "tally", lambda *a: (write(found, ROWS[:1]), tally(*a))[1])
    with pytest.raises(trteval.InputError, match=r"found.json.*changed"):
        trteval.score(found, write("truth.json", coco_content()), plots=False, out="run")
    assert not found.with_name("run").exists()
