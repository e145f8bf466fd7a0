import json
from pathlib import Path

import pytest

from tests.support.datasets import coco_content, coco_file, picture, write
from trteval import InputError
from trteval.data.coco.annotations import read_coco, write_coco
from trteval.data.load import load_dataset
from trteval.settings.data import DataSettings

NO_IMAGES = DataSettings(need_images=False)


def test_ids_come_from_the_file_and_are_sorted():
    content = coco_content()
    content["images"].append({"id": 0, "file_name": "a.png", "width": 64.0, "height": "64"})
    content["categories"] = [{"id": "20", "name": "dog"}, {"id": 10, "name": 5}]
    content["annotations"][0].update(image_id="7", iscrowd=True, segmentation={"counts": "x"})
    dataset = load_dataset(coco_file(content))
    assert [sample.id for sample in dataset.samples] == [0, 7]
    assert dataset.names == ["5", "dog"]
    labels = dataset.samples[1].labels
    assert (labels.class_id.tolist(), labels.crowd.tolist()) == ([0, 1], [True, False])


def test_defaults_are_filled_and_counted():
    content = coco_content()
    content["annotations"][0].update(area=None, iscrowd=None, id=0)
    content["annotations"][1]["area"] = 3
    del content["images"][0]["width"]
    dataset = load_dataset(coco_file(content), NO_IMAGES)
    assert dataset.samples[0].labels.area.tolist() == [400, 3]
    assert dataset.samples[0].size == (64, 64)
    assert list(dataset.repairs.values()) == [1, 1, 1]


def test_a_byte_order_mark_changes_nothing():
    marked = write("set/marked.json", "\ufeff" + json.dumps(coco_content(), indent=1))
    assert load_dataset(coco_file()).labels_sha256() == load_dataset(marked).labels_sha256()


def test_a_written_dataset_reads_back_the_same(shapes):
    dataset = read_coco(shapes)
    write_coco(dataset, Path("again.json"))
    again = read_coco(Path("again.json"), NO_IMAGES)
    assert again.labels_sha256() == dataset.labels_sha256()
    again.samples[3].labels.xywh[0, 0] += 0.001
    assert again.labels_sha256() != dataset.labels_sha256()


@pytest.mark.parametrize(
    ("file_name", "place"),
    [
        ("a.png", "set/annotations/a.png"),
        ("a.png", "set/images/val/a.png"),
        ("a.png", "set/val/a.png"),
        ("C:\\Users\\me\\day\\a.png", "set/val/day/a.png"),
        ("/mnt/old/a.png", "set/val/a.png"),
    ],
)
def test_images_are_found_in_the_usual_places(file_name, place):
    content = coco_content()
    content["images"][0]["file_name"] = file_name
    picture(place)
    dataset = load_dataset(write("set/annotations/instances_val.json", content))
    assert dataset.samples[0].path.samefile(place)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("annotations", {"image_id": 8}, r"annotations\[0\].*image 8"),
        ("annotations", {"category_id": 3}, r"annotations\[0\].*category 3"),
        ("annotations", {"bbox": [0, 0, -1, 5]}, "negative"),
        ("annotations", {"bbox": [0, 0, "nan", 5]}, "negative"),
        ("annotations", {"bbox": [0, 0, 5]}, r"annotations\[0\].bbox"),
        ("categories", {"id": 20}, r"category.*repeated.*'20'"),
        (
            "images",
            {"file_name": "gone.png"},
            r"'gone.png'.*--images",
        ),
    ],
)
def test_faults_name_their_record(section, change, message):
    content = coco_content()
    content[section][0].update(change)
    with pytest.raises(InputError, match=f"truth.json: .*{message}"):
        load_dataset(coco_file(content))


def test_two_names_may_not_lead_to_one_file():
    content = coco_content()
    content["images"] = [
        {**content["images"][0], "id": n, "file_name": f"{n}/a.png"} for n in (7, 8)
    ]
    with pytest.raises(InputError, match="both lead to"):
        load_dataset(coco_file(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [', "cut off"),
        ('{\n"info": NaN}', "on line 2, at '.*aN"),
        ("[]", "valid COCO"),
        (json.dumps(coco_content()).encode("utf-16"), "not UTF-8"),
        ({**coco_content(), "annotations": []}, "no labelled"),
    ],
)
def test_unusable_files(content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(coco_file(content))
