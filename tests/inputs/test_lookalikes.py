"""Inputs that read without complaint as something that they are not."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trteval
from tests.support import layouts
from tests.support.commands import cli, mentions, refusal
from tests.support.datasets import coco_content, coco_file, picture, write
from tests.support.exports import with_ending
from tests.support.layouts import voc_object, voc_xml
from tests.support.models import constant_model, demo_variant, head_with
from trteval.data.images.decode import open_image
from trteval.data.load import load_dataset
from trteval.settings.data import DataSettings
from trteval.synthetic import MODEL_PATH


def evaluate(model, data, **options):
    return trteval.evaluate(model, data, plots=False, max_det=30, **options)


def labelled(*stems):
    for stem in stems:
        picture(f"{stem}.jpg")
        write(f"{stem.replace('images', 'labels')}.txt", "0 0.5 0.5 0.2 0.2")


def test_a_folders_own_names_say_what_its_labels_are():
    labelled("set/a")
    write("set/obj.names", "cat\ndog")
    given = DataSettings(names=["dog", "cat"])
    assert load_dataset(Path("set"), given).names == ["cat", "dog"]
    write("set/classes.txt", "dog\ncat")
    assert load_dataset(Path("set"), given).names == ["dog", "cat"]


@pytest.mark.parametrize(
    ("source", "splits", "stems"),
    [("", (), "b"), ("", ("train",), "a"), ("obj.data", (), "c"), ("valid.txt", (), "b")],
)
def test_darknets_lists_are_splits(source, splits, stems):
    labelled("set/obj/a", "set/obj/b", "set/obj/c")
    write("set/obj.names", "cat")
    write("set/obj.data", "classes = 1\r\nvalid  = data/night.txt\r\n")
    for split, stem in {"train": "a", "valid": "b", "night": "c"}.items():
        write(f"set/{split}.txt", f"data/obj/{stem}.jpg")
    dataset = load_dataset(Path("set", source), DataSettings(splits=splits))
    assert ([sample.id for sample in dataset.samples], dataset.repairs) == ([stems], {})


def test_label_studios_export_and_its_folder_of_images():
    labelled("set/images/a")
    write("set/classes.txt", "cat")
    write("set/notes.json", {"categories": [{"id": 0, "name": "cat"}], "info": {}})
    assert load_dataset(Path("set")).label_counts().tolist() == [1]
    assert load_dataset(Path("set/images"), DataSettings(need_labels=False)).labelled


def test_labels_that_would_go_unread_are_refused():
    labelled("set/a")
    write("set/classes.txt", "cat")
    picture("set/b.gif")
    assert mentions(refusal("eval", MODEL_PATH, "--data", "set"), "b.gif", "decoded")
    write("set/b.xml", voc_xml(voc_object("cat", [1, 1, 20, 20])))
    assert mentions(refusal("eval", MODEL_PATH, "--data", "set"), "VOC", "YOLO", "'a.txt'")


def test_true_boxes_as_corners_are_refused_and_a_stray_one_is_counted(shapes):
    truth = json.loads(shapes.read_text())
    truth["annotations"][0]["bbox"][2] = 900
    dataset = load_dataset(write("truth.json", truth), DataSettings(need_images=False))
    assert dataset.repairs == {"boxes that reach far outside their image, kept as they are": 1}
    for box in (row["bbox"] for row in truth["annotations"]):
        box[2:] = box[0] + box[2], box[1] + box[3]
    found, data = write("found.json", []), write("truth.json", truth)
    assert "two corners" in refusal("score", found, "--data", data)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_tiffs_alpha_is_dropped_as_a_pngs_is(mode, orientation):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 9, len(mode)), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name in ("a.png", "a.tif"):
        Image.fromarray(pixels).save(name, exif=exif)
    png, tiff = (open_image(Path(name)).decode() for name in ("a.png", "a.tif"))
    assert np.array_equal(png, tiff)


def test_two_classes_that_changed_places(shapes):
    truth = json.loads(shapes.read_text())
    names = [category["name"] for category in truth["categories"]]
    expected = evaluate(MODEL_PATH, shapes)
    truth["categories"][0]["id"] = 7
    for row in truth["annotations"]:
        row["category_id"] = {1: 7}.get(row["category_id"], row["category_id"])
    data, options = write("truth.json", truth), {"images": shapes.parent}
    bare = demo_variant("bare.onnx", metadata={})
    with pytest.raises(trteval.InputError, match=r"order.*--names"):
        evaluate(bare, data, **options)
    run = evaluate(bare, data, names=write("names.txt", "\n".join(names)), **options)
    assert run.metrics.coco.ap == pytest.approx(expected.metrics.coco.ap)

    names[:2] = names[1::-1]
    run = evaluate(bare, shapes, names=write("names.txt", "\n".join(names)))
    assert "order" in run.record.warnings[0]
    arguments = ("score", run.folder / "predictions.json", "--data", shapes, "--no-plots")
    assert "--class-ids dataset" in refusal(*arguments)
    assert cli(*arguments, "--class-ids", "dataset").exit_code == 0


@pytest.mark.parametrize("named_first", [True, False])
def test_a_voc_run_is_rescored_with_or_without_its_names(shapes, named_first):
    layouts.voc(dataset := load_dataset(shapes), "set")
    options = [{}, {"names": write("names.txt", "\n".join(dataset.names))}]
    run = evaluate(MODEL_PATH, "set", **options[named_first])
    file = run.folder / "predictions.json"
    again = trteval.score(file, "set", plots=False, **options[not named_first])
    assert again.metrics.coco == run.metrics.coco


def test_names_replace_placeholders_and_no_others():
    output, names = head_with([[10, 10, 20, 20, 1, 0, 0.9]], 2), write("names.txt", "dog\ncat")
    model = constant_model("m.onnx", output, names=["class0", "class1"])
    assert evaluate(model, coco_file(), names=names).metrics.coco.ap == pytest.approx(0.5)
    with pytest.raises(trteval.InputError, match="--names cannot apply"):
        evaluate(constant_model("m.onnx", output, names=["cat", "dog"]), coco_file(), names=names)


def test_a_class_that_the_model_lacks_can_be_left_out():
    model = constant_model("m.onnx", head_with([[10, 10, 20, 20, 1, 0.9]], 1), names=["cat"])
    assert "DATASET_CLASS=." in refusal("eval", model, "--data", coco_file())
    run = evaluate(model, coco_file(), class_map={"dog": ""})
    assert run.metrics.coco.ap == pytest.approx(1)
    assert run.record.data.repairs == {"labels of 'dog' left out by --class-map": 1}


def test_predictions_of_more_classes_than_the_dataset_has():
    row = {"image_id": 7, "bbox": [0, 0, 20, 20], "score": 0.5}
    found = write("found.json", [{**row, "category_id": id_} for id_ in (10, 55)])
    data = coco_file(coco_content())
    assert "which has 10, 20" in refusal("score", found, "--data", data)
    run = trteval.score(found, data, class_ids="dataset", plots=False)
    assert run.metrics.coco.ap == pytest.approx(0.5)
    assert run.record.counts.detections_of_other_classes == 1


def test_a_head_of_corners_is_refused(shapes):
    body = "y = Concat<axis=2>(corners, objectness, classes)"
    model = with_ending("m.onnx", "float[1, 4032, 11] y", body)
    assert "two corners" in refusal("eval", model, "--data", shapes)


def test_a_model_that_finds_nothing_is_remarked_on():
    model = constant_model("m.onnx", head_with([[55, 5, 8, 8, 1, 0.9, 0]], 2))
    assert "Almost nothing" in evaluate(model, coco_file()).record.warnings[0]
