"""`--images` finds the images of YOLO labels that lie apart from them."""

from pathlib import Path

import pytest

from tests.support.datasets import picture, write
from trteval.data.load import load_dataset
from trteval.settings.data import DataSettings

ONE, TWO = "0 0.5 0.5 0.2 0.2\n", "0 0.5 0.5 0.2 0.2\n0 0.2 0.2 0.1 0.1\n"
FLAT = {"obj/a.txt": ONE, "obj/b.jpg.txt": TWO}


@pytest.mark.parametrize(
    ("files", "data", "expected"),
    [
        (FLAT, "set", {"a": 1, "b": 2, "c": 0}),
        (
            {**FLAT, "train.txt": "data/obj/b.jpg\ndata/obj/c.jpg"},
            "set/train.txt",
            {"b": 2, "c": 0},
        ),
        ({**FLAT, "valid.txt": "C:\\obj\\a.jpg"}, "set", {"a": 1}),
        ({**FLAT, "x.data": "valid = data/test.txt", "test.txt": "a.jpg"}, "set/x.data", {"a": 1}),
        ({"labels/val/a.txt": ONE, "labels/train/b.txt": TWO}, "set", {"a": 1, "c": 0}),
        ({**FLAT, "data.yaml": "val: gone\nnames: [cat]"}, "set", {"a": 1, "b": 2, "c": 0}),
    ],
)
def test_labels_pair_by_stem(files, data, expected):
    for name in "abc":
        picture(f"pics/{name}.jpg")
    assert label_counts(files, data, "pics") == expected


def label_counts(files, data, images):
    for name, text in {**files, "obj.names": "cat"}.items():
        write(f"set/{name}", text)
    dataset = load_dataset(Path(data), DataSettings(images=Path(images)))
    return {sample.id: len(sample.labels) for sample in dataset.samples}


@pytest.mark.parametrize(
    ("files", "images"),
    [
        ({"labels/a.txt": ONE, "old/b.txt": TWO, "runs/val/exp/labels/a.txt": TWO}, "set/images"),
        ({"labels/a.txt": ONE, "runs/val/exp/labels/b.txt": TWO}, "pics"),
        ({"test/labels/a.txt": ONE, "valid/labels/a.txt": TWO}, "set/test/images"),
        ({"test/labels/a.txt": ONE, "valid/labels/b.txt": TWO}, "pics/test"),
        ({"labels/val/a.txt": ONE, "labels/train/b.txt": TWO, "data.yaml": "names: [cat]"}, "val"),
    ],
)
def test_no_other_splits_or_programs_files_are_taken(files, images):
    for name in "ab":
        picture(f"{images}/{name}.jpg")
    assert label_counts(files, "set", images) == {"a": 1, "b": 0}
