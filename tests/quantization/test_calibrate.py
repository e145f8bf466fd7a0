import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trteval
from tests.support.commands import cli, cli_json, refusal
from tests.support.datasets import coco_file, picture, write
from tests.support.tiny import listed, tiny_model
from trteval.data.paths import find_images
from trteval.quantization.histogram import Histogram
from trteval.quantization.ranges import read_ranges
from trteval.settings.conversion import CLIPPING_METHODS

SAMPLE = Path(__file__).parents[1] / "samples" / "ranges-v1" / "tiny.json"
RESCALING = {"limit": 1, "harm_left": 0.5} | {
    key: [1] for key in ("gains", "offsets", "slopes", "intercepts")
}


@pytest.fixture(scope="module")
def laplace():
    values, histogram = np.random.default_rng(0).laplace(size=2_000_000).astype("f4"), Histogram()
    values[0] = 200
    for part in np.split(values, 4):
        histogram.add(part)
    return np.abs(values), histogram


def test_minmax_and_percentile(laplace):
    values, histogram = laplace
    assert histogram.limit("minmax") == 200
    assert histogram.limit("percentile") == pytest.approx(np.percentile(values, 99.999), rel=0.01)


def test_mse_has_the_least_error_of_real_rounding(laplace):
    values, histogram = laplace

    def error(limit):
        rounded = np.minimum(np.rint(values * 127 / limit), 127) * limit / 127
        return np.square(rounded - values) @ np.where(values > limit, 8, 1)

    assert error(histogram.limit("mse")) < 1.01 * min(map(error, np.geomspace(5, 200, 25)))


def test_entropy_ignores_an_outlier_and_keeps_the_bulk(laplace):
    assert 6 < laplace[1].limit("entropy") < 30


@pytest.mark.parametrize("method", CLIPPING_METHODS[1:])
def test_a_tensor_of_zeros_or_of_one_value(method):
    for value in (0, 3):
        histogram = Histogram()
        histogram.add(np.full(100, value, "f4"))
        assert histogram.limit(method) == pytest.approx(value, rel=0.02)


def test_images_go_through_the_letterbox():
    Image.new("RGB", (64, 16)).save("black.png")
    limits = trteval.calibrate(tiny_model(), "black.png", method="minmax").ranges.limits
    assert limits["image"] == pytest.approx(114 / 255)
    assert limits["down"] == limits["pooled"] == limits["up"] == limits["joined"]


def test_ranges_are_reused_only_when_the_content_matches(calib):
    first = trteval.calibrate(tiny_model(), calib)
    shutil.copytree(calib, "moved")
    Path("moved/0000.jpg").rename("moved/z.jpg")
    shutil.copy("moved/z.jpg", "moved/twin.jpg")
    again = trteval.calibrate(shutil.copy("tiny.onnx", "renamed.onnx"), "moved")
    assert (first.reused, again.reused, again.path) == (False, True, first.path)
    assert all(Path(image.path).parent.name == "moved" for image in again.ranges.images)

    picture("moved/0001.jpg")
    assert not trteval.calibrate("tiny.onnx", "moved").reused
    assert not trteval.calibrate("tiny.onnx", calib, method="minmax").reused
    assert not trteval.calibrate(tiny_model("other.onnx", opset=13), calib).reused
    write(first.path, first.path.read_text()[:-40])
    assert trteval.calibrate("tiny.onnx", calib).ranges.limits == first.ranges.limits


def test_sampling_is_seeded(calib):
    def sample(seed):
        return trteval.calibrate(tiny_model(), calib, samples=3, seed=seed).ranges.images

    assert sample(1) == sample(1) != sample(2) and len(sample(2)) == 3


def test_a_folder_a_list_and_a_dataset_give_the_same(calib):
    shutil.copytree(calib, "set/images/train")
    picture("set/images/val/a.png")
    write("set/data.yaml", "train: images/train\nval: images/val\nnames: [a, b]\n")
    sources = [calib, listed("list.txt", find_images(calib)), "set/data.yaml", "set"]
    assert len({trteval.calibrate(tiny_model(), source).path for source in sources}) == 1
    assert len(trteval.calibrate("tiny.onnx", coco_file(path="c/t.json")).ranges.images) == 1


def test_few_images_are_warned_of(calib):
    assert "calibration images: 8" in cli("calibrate", tiny_model(), "--calib", calib).stderr


def test_it_never_calibrates_on_the_evaluation_set(calib):
    arguments = ["eval", tiny_model(), "--data", coco_file(), "--precision=int8", "--no-plots"]
    assert "calibrated" not in str(cli_json(*arguments, "--calib", calib)["warnings"])
    assert "test images" in refusal(*arguments, "--calib=set")
    trteval.calibrate("tiny.onnx", "set", out="ranges.json")
    assert "test images" in refusal(*arguments, "--calib=ranges.json")


def test_a_ranges_file_gives_the_same_graph_as_its_images(calib):
    trteval.calibrate(tiny_model(), calib, out="r.json")
    graphs = [
        trteval.quantize("tiny.onnx", precision="int8", calib=source, out=f"{n}.onnx").sha256
        for n, source in enumerate([calib, "r.json"])
    ]
    assert graphs[0] == graphs[1]


def test_the_sample_of_version_1_works_without_its_images():
    assert (read_ranges(SAMPLE).version, len(read_ranges(SAMPLE).images)) == (1, 8)
    model = SAMPLE.with_suffix(".onnx")
    result = cli("quantize", model, "--precision=int8", "--calib", SAMPLE, "--out=q.onnx")
    assert result.exit_code == 0 and "not fitted" in result.stderr
    run = cli_json("eval", "q.onnx", "--data", coco_file(), "--no-plots")
    assert run["conversion"]["unfitted"] and "not fitted" in " ".join(run["warnings"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r["conditions"].update(model_sha256="0" * 64), "another model's"),
        (lambda r: r["conditions"].update(size=[32, 32]), "measured at 32x32"),
        (lambda r: r["limits"].pop("stem"), "stem"),
        (lambda r: r["limits"].update(stem=-1), "out of range"),
        (lambda r: r.update(rescalings={"merge": RESCALING}), "rescaling of merge"),
        (lambda r: r.update(version=2), "Upgrade trteval"),
    ],
)
def test_ranges_that_do_not_fit_are_refused(change, cause):
    change(ranges := json.loads(SAMPLE.read_text()))
    arguments = ["--precision=int8", "--calib", write("r.json", ranges), "--out=q.onnx"]
    assert cause in refusal("quantize", SAMPLE.with_suffix(".onnx"), *arguments)


def test_bad_images_and_activations_leave_no_ranges(calib):
    Path("empty").mkdir()
    write("cut/a.jpg", (calib / "0000.jpg").read_bytes()[:900])
    assert "no images" in refusal("calibrate", tiny_model(), "--calib=empty")
    assert "not exist" in refusal("calibrate", "tiny.onnx", "--calib=absent")
    assert "cannot be decoded" in refusal("calibrate", "tiny.onnx", "--calib=cut")
    for layer, tensor in (("branch1", "branch1"), ("head32", "output")):
        broken = tiny_model(change=lambda weights, layer=layer: weights[f"{layer}_b"].fill(np.nan))
        assert f"{tensor} is NaN or infinite" in refusal("calibrate", broken, "--calib", calib)
    assert not Path("calib").exists()
