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
    for name, text in {**files, "obj.names": "cat"}.items():
        write(f"set/{name}", text)
    dataset = load_dataset(Path(data), DataSettings(images=Path("pics")))
    assert {sample.id: len(sample.labels) for sample in dataset.samples} == expected
