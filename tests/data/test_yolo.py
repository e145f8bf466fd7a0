from pathlib import Path

import numpy as np
import pytest

from tests.support.datasets import picture, write, yolo_file
from trteval import InputError
from trteval.data.load import load_dataset
from trteval.settings.data import DataSettings

BOX = [40, 15, 20, 20]


def boxes(path):
    [sample] = load_dataset(path).samples
    return sample.labels.xywh.round(9).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        "0 0.5 0.5 0.2 0.4",
        "\ufeff0 0.5 0.5 0.2 0.4\r\n\r\n",
        "  0.0\t5e-1\t.5  0.2 0.4 \r",
        "0 0.4 0.3 0.6 0.3 0.5 0.7",
    ],
)
def test_spellings_of_one_box(labels):
    assert boxes(yolo_file(labels)) == [BOX]


def test_repairs_are_counted():
    path = yolo_file("0 0.5 0.5 0.2 0.4\n" * 2 + "1 0.5 0.5 0 0.1\n1 1 0.5 0.2 0.4\n")
    assert boxes(path) == [BOX, [90, 15, 10, 20]]
    picture("set/images/val/b.jpg")
    repairs = {text.split(" (")[0]: n for text, n in load_dataset(path).repairs.items()}
    assert repairs == {
        "repeated boxes dropped": 1,
        "boxes of no size dropped": 1,
        "boxes clipped to the image": 1,
        "images with no label file, taken as background": 1,
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 50 25 20 20", "between 0 and 1"),
        ("0 nan 0.5 0.2 0.4", "between 0 and 1"),
        ("2 0.5 0.5 0.2 0.4", "class 2 "),
        ("0.5 0.5 0.5 0.2 0.4", "class 0.5 "),
        ("0 0.5 0.5 0.2 0.4 0.9", "prediction"),
        ("0 0.5 0.5 0.2 0.4 0.5 0.5 2 0.4 0.4 1", "keypoints"),
        ("0 0.5 0.5", "found 2 numbers"),
        ("0 0,5 0,5 0,2 0,4", "decimals"),
    ],
)
def test_bad_lines_are_named(line, message):
    with pytest.raises(InputError, match=f"a.txt, line 2: .*{message}"):
        load_dataset(yolo_file(f"0 0.5 0.5 0.2 0.4\n{line}\n"))


@pytest.mark.parametrize(
    "split",
    [
        "val: images/val",
        "valid: [images/val, ./images/val]",
        "val:\ntest: images\\val",
        "val: ../images/val",
        "val: set/images/val",
        "val: /content/old/images/val",
        "path: ../gone\nval: images/val",
        "path: images\nval: val\ndownload: https://example.com/a.zip",
        "val: list.txt",
    ],
)
def test_the_split_is_found(split):
    write("set/list.txt", "./images/val/a.jpg\r\n\r\n")
    assert boxes(yolo_file(config=f"{split}\nnames: [cat]")) == [BOX]


def test_a_folder_stands_for_its_one_description():
    assert boxes(yolo_file().parent) == [BOX]
    Path("set/data.yaml").rename("set/one.yaml")
    write("set/other.yaml", "names: [a]")
    with pytest.raises(InputError, match=r"'one\.yaml', 'other\.yaml'"):
        load_dataset(Path("set"))


def test_polygons_and_boxes_are_told_apart_by_row():
    path = yolo_file("0 0.5 0.5 0.2 0.4\n1 0.1 0.1 0.3 0.1 0.2 0.5")
    assert boxes(path) == [BOX, [10, 5, 20, 20]]
    assert any("YOLOv5 misreads them" in repair for repair in load_dataset(path).repairs)


def test_empty_missing_and_orphaned_label_files_are_counted_apart():
    path = yolo_file()
    for stem in "bcd":
        picture(f"set/images/val/{stem}.jpg")
    for name in ("val/b.txt", "val/gone.txt", "val/classes.txt", "val.cache"):
        write(f"set/labels/{name}", "")
    assert load_dataset(path).repairs == {
        "images with an empty label file, taken as background": 1,
        "images with no label file, taken as background": 2,
        "label files with no image, passed over": 1,
    }


def test_only_the_last_images_folder_is_swapped():
    picture("images/set/images/a.jpg", 100, 50)
    write("images/set/labels/a.txt", "0 0.5 0.5 0.2 0.4")
    assert boxes(write("data.yaml", "val: images/set/images\nnames: [a]")) == [BOX]


def test_the_chosen_path_is_shown_and_can_be_overridden(caplog):
    path = yolo_file(config="val: gone\nnames: [a]\ndownload: |\n  open('made', 'w')")
    with caplog.at_level("INFO"):
        assert load_dataset(path, DataSettings(images=Path("set/images"))).labelled
    assert "Images from set/images" in caplog.text and not Path("made").exists()


@pytest.mark.parametrize("names", ["[no, 010]", "{1: 010, 0: no}"])
def test_names_stay_text(names):
    assert load_dataset(yolo_file(config=f"val: images\nnames: {names}")).names == ["no", "010"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("val: other/images\nnames: [a]", "'other/images'"),
        ("train: images/val\nnames: [a]", "'val'"),
        ("val: images\nnames: {0: a, 2: b}", "'names'"),
        ("val: images\nnames: [a]\nnc: 2", "'nc' is 2"),
        ("val: images\nnames: [a]\nkpt_shape: [17, 3]", "keypoint"),
        ("val: [images\nnames: [a]", "not valid YAML"),
        ("", "'val' and 'names'"),
    ],
)
def test_bad_descriptions(config, message):
    with pytest.raises(InputError, match=f"data.yaml: .*{message}"):
        load_dataset(yolo_file(config=config))


def test_label_files_are_needed_and_must_be_unambiguous():
    path = yolo_file()
    Path("set/labels/val/a.txt").rename("set/images/val/a.txt")
    assert boxes(path) == [BOX]
    picture("set/images/val/a.png")
    with pytest.raises(InputError, match=r"label file.*Rename"):
        load_dataset(path)
    Path("set/images/val/a.txt").unlink()
    with pytest.raises(InputError, match=r"2 images.*label file"):
        load_dataset(path)


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        (["10", "009"], [9, 10]),
        (["01", "1"], ["01", "1"]),
        (["x/a", "y/a"], ["x/a.jpg", "y/a.jpg"]),
    ],
)
def test_ids_are_distinct(files, ids):
    for file in files:
        picture(f"images/{file}.jpg")
        write(f"labels/{file}.txt", "0 0.5 0.5 0.2 0.2")
    dataset = load_dataset(write("data.yaml", "val: images\nnames: [a]"))
    assert [sample.id for sample in dataset.samples] == ids


def test_real_labels_agree_with_their_json(real):
    yolo = load_dataset(real / "coco112" / "data.yaml")
    coco = load_dataset(real / "coco112" / "annotations" / "instances_val2017.json")
    for mine, theirs in zip(yolo.samples, coco.samples, strict=True):
        assert (mine.id, mine.size) == (theirs.id, theirs.size)
        expected = theirs.labels.xywh[~theirs.labels.crowd]
        np.testing.assert_allclose(np.sort(mine.labels.xywh, 0), np.sort(expected, 0), atol=0.02)
