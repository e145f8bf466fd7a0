"""Images of every kind, and the conventions by which they become the input."""

import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import trteval
from tests.support.commands import cli_json, mentions, refusal
from tests.support.datasets import coco_content, picture, write
from tests.support.models import constant_model, head_with
from trteval.data.images.batches import load_batches
from trteval.data.images.decode import open_image
from trteval.data.images.letterbox import Letterbox, Size
from trteval.synthetic import MODEL_PATH

ORANGE = (250, 120, 10)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *(("RGB", f"a.{suffix}") for suffix in ("JPG", "png", "bmp", "webp", "tiff")),
        *(("L", "a.jpg"), ("LA", "a.png"), ("P", "a.png"), ("P", "a.bmp")),
        *(("RGBA", "a.png"), ("RGBA", "a.webp"), ("CMYK", "a.jpg"), ("CMYK", "a.tif")),
    ],
)
def test_every_mode_becomes_rgb_whatever_the_name(mode, name):
    image = Image.new("RGB", (24, 16), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(name)
    rgb = open_image(Path(name).rename("été 1.2.png")).decode()[..., ::-1]
    np.testing.assert_allclose(rgb, np.array(image.convert("RGB"), int), atol=5)


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bits_are_divided_by_256_and_counted(name, shape):
    cv2.imwrite(name, np.full(shape, 100 * 256 + 5, np.uint16))
    image = open_image(Path(name))
    assert (image.decode() == 100).all()
    assert image.header.repairs == ["16-bit images divided by 256"]


def test_exif_can_be_turned_off_and_must_agree_with_the_annotation():
    exif = Image.Exif()
    exif[0x0112] = 6
    picture("set/a.png", 64, 56, exif=exif)
    model = constant_model("m.onnx", head_with([[10, 14, 20, 20, 1, 1, 0]], 2))
    content = coco_content()
    content["images"][0].update(width=64, height=56)
    arguments = ("eval", model, "--data", write("set/truth.json", content), "--no-plots")
    assert mentions(refusal(*arguments), "EXIF", "--no-exif")
    printed = cli_json(*arguments, "--no-exif")
    assert (printed["settings"]["exif"], printed["data"]["repairs"]) == (False, {})
    assert printed["metrics"]["coco"]["ap"] == pytest.approx(0.5)
    content["images"][0].update(width=56, height=64)
    write("set/truth.json", content)
    turned = {"images turned as their EXIF orientation says": 1}
    assert cli_json(*arguments)["data"]["repairs"] == turned


@pytest.mark.parametrize(
    ("resize", "size", "method"),
    [
        ("yolov5", (64, 21), cv2.INTER_AREA),
        ("round-up", (64, 22), cv2.INTER_AREA),
        ("linear", (64, 21), cv2.INTER_LINEAR),
        ("stretch", (64, 64), cv2.INTER_LINEAR),
    ],
)
def test_each_resize_convention(resize, size, method):
    path = picture("a.png", 300, 100)
    [batch] = load_batches([path], Size(64, 64), 1, 1, resize)
    top = (64 - size[1]) // 2
    expected = cv2.resize(np.array(Image.open(path)), size, interpolation=method)
    np.testing.assert_array_equal(batch.pixels[0, top : top + size[1]], expected)
    assert (batch.pixels[0, :top] == 114).all()


def test_stretched_boxes_come_back_by_each_axis():
    letterbox = Letterbox.fit(Size(300, 100), Size(60, 50), "stretch")
    assert letterbox.to_native(np.array([[6.0, 5, 30, 50]])).tolist() == [[30, 10, 150, 100]]


def test_the_convention_is_recorded_and_withholds_a_verdict(shapes):
    usual, stretched = (
        trteval.evaluate(MODEL_PATH, shapes, plots=False, resize=resize, max_det=30)
        for resize in ("yolov5", "stretch")
    )
    assert stretched.record.settings.resize == "stretch"
    assert 0.3 < stretched.metrics.coco.ap != usual.metrics.coco.ap
    message = refusal("compare", usual.folder, stretched.folder, "--max-drop", 1)
    assert "resize" in message and "stretch" in message


@pytest.mark.parametrize("size", [(1, 1), (30_000, 2), (2, 30_000)])
def test_tiny_and_thin_images(size):
    [batch] = load_batches([picture("a.png", *size)], Size(64, 64), 1, 1)
    assert (batch.pixels != 114).any()


def test_huge_images_are_decoded_one_at_a_time():
    Image.new("L", (8000, 4000)).save("a.jpg")
    tracemalloc.start()
    batches = list(load_batches([Path("a.jpg")] * 4, Size(64, 64), 4, 4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(batches[0].images) == 4 and 96e6 < peak < 2.5 * 96e6


def test_crowded_scenes_report_the_limits_which_can_be_raised():
    rows = [[x, y, 3, 3, 1, 0.9, 0] for x in range(2, 62, 4) for y in range(2, 62, 4)]
    picture("set/a.png")
    arguments = ("eval", constant_model("m.onnx", head_with(rows, 2)), "--no-plots", "--data")
    arguments += (write("set/truth.json", coco_content()),)
    counts = cli_json(*arguments, "--max-det", 100, "--max-candidates", 200)["counts"]
    assert (counts["images_at_max_det"], counts["images_at_max_candidates"]) == (1, 1)
    counts = cli_json(*arguments, "--max-det", 1000)["counts"]
    assert (counts["images_at_max_det"], counts["detections"]) == (0, 225)
