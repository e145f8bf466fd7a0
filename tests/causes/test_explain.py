import gzip
import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import trteval
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.datasets import write
from tests.support.runs import counted_case, read_results, scored
from trteval.boxes import xyxy_to_xywh
from trteval.causes.case import Case
from trteval.causes.inputs import normalised
from trteval.causes.search import find_causes
from trteval.data.dataset import Labels
from trteval.data.images.letterbox import Size
from trteval.data.load import load_dataset
from trteval.metrics.weighted import coco_ap
from trteval.model.onnx_file import load_onnx
from trteval.progress import silent
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.dataset import write_dataset

QUICK = {"plots": False, "protocol": ["yolov5"]}


@pytest.fixture(scope="module")
def case(real, tmp_path_factory):
    """YOLOv5n's detections on 112 COCO images, against themselves."""
    dataset = load_dataset(real / "coco112" / "annotations" / "instances_val2017.json")
    packed = (real / "reference" / "coco112_fp32" / "predictions.json.gz").read_bytes()
    file = write(tmp_path_factory.mktemp("causes") / "found.json", gzip.decompress(packed))
    rows = read_results(file, dataset.source)
    return Case(dataset, rows, rows, Size(640, 640))


def noisy(rows, seed=0):
    """About as much as INT8's rounding."""
    random = np.random.default_rng(seed)
    xywh = rows.xywh + random.normal(0, 0.012, rows.xywh.shape) * np.tile(rows.xywh[:, 2:], 2)
    return replace(
        rows, xywh=xywh, score=np.minimum(rows.score * random.lognormal(0, 0.07, len(rows)), 1)
    )


def moved(change):
    def fault(rows, sizes):
        size = np.tile(sizes[rows.image], 2)
        box = change(rows.xyxy, size, (size.max(1, keepdims=True) - size) / 2)
        return replace(rows, xywh=xyxy_to_xywh(box.clip(0, size)))

    return fault


def swapped(rows, _):
    return replace(rows, class_id=np.array([2, 1, 0, *range(3, 80)], "i4")[rows.class_id])


FAULTS = [
    ("offset", moved(lambda box, size, pad: box + np.array([4, -2] * 2)), "x"),
    ("scale", moved(lambda box, size, pad: box * 0.97), "-3.0%"),
    ("stretch", moved(lambda box, size, pad: box * np.array([1, 1.04] * 2)), "+4.0% in y"),
    ("stretch", moved(lambda box, size, pad: (box + pad) * size / (size + 2 * pad)), "letterboxed"),
    ("padding", moved(lambda box, size, pad: box - pad), "twice"),
    ("padding", moved(lambda box, size, pad: box + pad), "not removed"),
    ("padding", moved(lambda box, size, pad: box + pad - pad[:, ::-1]), "wrong side"),
    ("class-order", lambda rows, _: replace(rows, class_id=(rows.class_id + 1) % 80), "off by +1"),
    ("class-order", swapped, "'person' comes as 'car'"),
    ("score-shift", lambda rows, _: replace(rows, score=rows.score**2), "median score"),
    ("threshold", lambda rows, _: rows[rows.score > 0.25], "below 0.25"),
    ("threshold", lambda rows, _: rows.best_of_each_image(10), "stops at 10"),
    ("duplicates", lambda rows, _: rows.merged_with(noisy(rows, 1)), "overlap"),
    ("missing-images", lambda rows, _: rows[rows.image < 100], "no detection at all"),
]


@pytest.mark.parametrize(("name", "fault", "words"), FAULTS)
def test_each_fault_is_named_through_noise(case, name, fault, words):
    honest = noisy(case.reference)
    [cause] = find_causes(replace(case, candidate=(rows := fault(honest, case.sizes))), silent)
    assert cause.name == name and words in cause.evidence and cause.fix
    lost = coco_ap(case.dataset, honest) - coco_ap(case.dataset, rows)
    assert 0.5 * lost - 1e-9 <= cause.recovered <= lost + 0.01
    if name == "offset":
        assert cause.values == pytest.approx({"x": 4, "y": -2}, abs=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_no_cause(case, seed):
    assert find_causes(replace(case, candidate=noisy(case.reference, seed)), silent) == []


def test_two_faults_without_labels(case):
    rows = swapped(FAULTS[4][1](case.reference, case.sizes), None)
    samples = [replace(one, labels=Labels.none()) for one in case.dataset.samples]
    bare = replace(case, dataset=replace(case.dataset, samples=samples), candidate=rows)
    found = [(one.name, one.recovered) for one in find_causes(bare, silent)]
    assert found == [("padding", None), ("class-order", None)]


def test_a_refused_file_is_diagnosed_as_given(case):
    scored("a", case.dataset, case.reference, protocol=["yolov5"])
    corners = replace(case.reference, xywh=case.reference.xyxy)
    with pytest.raises(trteval.InputError, match=r"two corners.*--as-given"):
        scored("b", case.dataset, corners)
    run = trteval.load_run(scored("b", case.dataset, corners, as_given=True, protocol=["yolov5"]))
    assert "as given" in run.record.warnings[0]
    found = cli_json("explain", "a", "b", "--resamples=50")
    assert found["causes"][0]["name"] == "box-format"
    assert found["causes"][0]["recovered"] == pytest.approx(-found["ap"]["value"], abs=1e-3)
    assert max(found["errors"], key=lambda kind: found["errors"][kind]["change"]) == "location"
    assert len(found["worse_images"]) > 80
    assert mentions(cli("explain", "a", "b", "--confidence=0").stdout, "1. box-format", "Fix")
    assert cli("compare", "a", "b", "--max-drop=1", "--confidence=0").exit_code == 1


def test_settings_may_differ(shapes):
    first, second = (trteval.evaluate(MODEL_PATH, shapes, conf=c, **QUICK) for c in (0.001, 0.7))
    assert "trteval explain" in refusal("compare", first.folder, second.folder)
    assert [one.name for one in trteval.explain(first, second).causes] == ["threshold"]
    assert trteval.explain(first, first, model=MODEL_PATH).causes == []


def test_input_mistakes_are_reproduced(real):
    model, data = real / "models" / "yolov5n_416_dynamic_batch.onnx", real / "coco112"
    Path("odd.onnx").write_bytes(normalised(load_onnx(model), 2, -1).proto.SerializeToString())

    def run(file=model, **options):
        return trteval.evaluate(file, data, subset=10, **QUICK, **options)

    reference, bgr = run(), run(channels="bgr")
    for candidate, names in [
        (bgr, ["channel-order"]),
        (run("odd.onnx", channels="rgb", input_max=1), ["normalisation"]),
        (run(resize="stretch"), ["resize"]),
        (run(precision="fp16"), []),
    ]:
        found = trteval.explain(reference, candidate, model=model, confidence=0)
        assert [one.name for one in found.causes] == names
    assert "--model" in cli("explain", reference.folder, bgr.folder).stdout
    assert "not the model" in refusal("explain", bgr.folder, reference.folder, "--model=odd.onnx")


def test_moved_images(shapes):
    data = Path(shutil.copytree(shapes.parent, "set"), shapes.name)
    for out, channels in (("a", "rgb"), ("b", "bgr")):
        trteval.evaluate(MODEL_PATH, data, out=out, channels=channels, **QUICK)
    Path("set").rename("moved")
    command = ["explain", "a", "b", "--model", MODEL_PATH]
    assert "--images" in refusal(*command)
    assert cli_json(*command, "--images=moved")["causes"][0]["name"] == "channel-order"


def test_a_failed_accept_says_what_to_try_next(shapes, steps_in_process):
    calib = write_dataset(Path("others"), 4, first=500).parent
    options = ["--precision=fp16,int8", "--calib", calib, "--samples=4", "--frames=2"]
    options += ["--limits", write("limits.yaml", "version: 1\nmax_box_drift: 0.4\nmax_drop: 50")]
    result = cli(
        "accept",
        MODEL_PATH,
        "--data",
        shapes,
        "--backend=onnxruntime",
        *options,
        "--views=1",
        "--out=out",
    )
    half, int8 = json.loads(Path("out/accept.json").read_text())["candidates"]
    assert result.exit_code == 1 and half["explanation"] is None
    found = int8["explanation"]
    shares = [layer["harm_share"] for layer in found["layers"]]
    assert {one["name"] for one in found["causes"]} <= {"score-shift"}  # 4 images hardly level it
    assert shares == sorted(shares, reverse=True) and sum(shares) <= 1
    for text in (result.stdout, Path("out/report.html").read_text("utf-8")):
        assert mentions(text, "Try next", "--keep-float")
    made = cli_json(*shlex.split(found["next_command"])[1:], "--samples=4")
    assert found["layers"][0]["name"] in [layer["name"] for layer in made["float_layers"]]


def test_a_sure_loss_comes_before_a_rare_classs_noise():
    before = {"common": ([0.9] * 200, []), **{f"rare{n}": ([0.9] * (n + 1), []) for n in range(8)}}
    after = {
        name: ([0] * (12 if name == "common" else 1) + true[12 if name == "common" else 1 :], [])
        for name, (true, _) in before.items()
    }
    result = trteval.compare(scored("a", *counted_case(before)), scored("b", *counted_case(after)))
    first, *others = result.delta.per_class
    assert first.name == "common" and first.ap.value > max(one.ap.value for one in others)
    assert len(result.worse_images) == 12 and result.worse_images[0].changes["missed"] == 9
