from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.datasets import write
from tests.support.models import constant_model, demo_variant, head_with
from trteval import InputError
from trteval.data.images.letterbox import Size
from trteval.model.describe import describe_onnx
from trteval.model.head import Head, Output, Unscored
from trteval.model.head_layout import Signature
from trteval.model.heads import find_head
from trteval.model.onnx_file import load_onnx, parse_names
from trteval.synthetic import MODEL_PATH

FILE = Path("m.onnx")


def head_of(shapes, size, names=None):
    outputs = [Output(name, "float32", shape) for name, shape in shapes.items()]
    return find_head(FILE, Signature(outputs, outputs[0].shape[0], Size(*size), names, None))


@pytest.mark.parametrize(
    "text", ["['a', \"b'c\"]", "{1: \"b'c\", 0: 'a'}", '{"0": "a", "1": "b\'c"}', " ('a', \"b'c\")"]
)
def test_names_as_a_list_or_a_map(text):
    assert parse_names(FILE, text) == ["a", "b'c"]


def test_json_escapes_in_names():
    assert parse_names(FILE, '["\\ud83d\\udc08", 7]') == ["\N{CAT}", "7"]


@pytest.mark.parametrize("text", ["open('made', 'w')", "{0: 'a', 2: 'b'}", "[['a']]", "'a'", "["])
def test_names_are_data_only(text):
    with pytest.raises(InputError, match="'names'"):
        parse_names(FILE, text)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("outputs", "size", "head"),
    [
        ({"y": (1, 25200, 85), "grid": (1, 3, 80, 80, 85)}, (640, 640), Head("y", 25200, 80)),
        ({"y": (4, 15120, 6)}, (640, 384), Head("y", 15120, 1)),
        ({"y": (1, 102000, 85)}, (1280, 1280), Head("y", 102000, 80)),
        ({"y": (1, 24000, 85)}, (640, 640), Head("y", 24000, 80)),
        (
            {"y": (1, 25200, 117), "masks": (1, 32, 160, 160)},
            (640, 640),
            Head("y", 25200, 80, unscored=Unscored("masks", 117, 5)),
        ),
        ({"y": (1, 84, 8400)}, (640, 640), Head("y", 8400, 80, False, True)),
    ],
)
def test_the_head_is_chosen_by_shape(outputs, size, head):
    assert replace(head_of(outputs, size), layout="", outputs={}) == head


@pytest.mark.parametrize(
    ("outputs", "names", "message"),
    [
        ({"y": (1, 1000)}, None, r"not understood.* y \[1, 1000\]"),
        ({"y": (1, 300, 6)}, None, "not understood"),
        ({"y": (1, 3, 80, 80, 85)}, None, "not understood"),
        ({"y": (1, 25200, 85), "z": (1, 25200, 85)}, None, "not understood"),
        ({"y": (1, 25201, 85)}, None, "strides"),
    ],
)
def test_other_outputs_are_refused(outputs, names, message):
    with pytest.raises(InputError, match=message):
        head_of(outputs, (640, 640), names)


def test_symbolic_axes_are_resolved():
    detector = describe_onnx(load_onnx(MODEL_PATH), batch=5)
    assert (detector.input_shape, detector.head.shape) == ((5, 3, 256, 256), (4032, 11))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 2}, "fixed at 4"),
        ({"imgsz": 640}, "fixed at 256x256"),
    ],
)
def test_options_may_not_contradict_the_model(options, message):
    with pytest.raises(InputError, match=message):
        describe_onnx(load_onnx(demo_variant(FILE, batch=4)), **options)


@pytest.mark.parametrize(
    ("input_", "message"),
    [
        ({"input_shape": (1, 1, 64, 64)}, r"\[batch, 3, height, width\]"),
        ({"input_type": onnx.TensorProto.INT32}, r"input.*INT32"),
        ({"input_shape": (1, 3, "h", "w")}, r"stride.*32"),
    ],
)
def test_other_inputs_are_refused(input_, message):
    with pytest.raises(InputError, match=message):
        describe_onnx(load_onnx(constant_model(FILE, head_with([], 1), **input_)), imgsz=100)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04rest", "PyTorch checkpoint"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
        (b"<html>Not found</html>", "not an ONNX model"),
    ],
)
def test_other_files_are_told_what_they_are(content, message):
    with pytest.raises(InputError, match=f"m.onnx: .*{message}"):
        load_onnx(write(FILE, content))


def test_a_cut_off_model_is_refused():
    content = MODEL_PATH.read_bytes()
    for length in [*range(1, 30), *np.linspace(30, len(content) - 1, 20, dtype=int)]:
        with pytest.raises(InputError, match="cut off"):
            load_onnx(write(FILE, content[:length]))


def test_external_weights_are_loaded_and_hashed():
    onnx.save(onnx.load(MODEL_PATH), FILE, save_as_external_data=True, location="weights.bin")
    model = load_onnx(FILE)
    assert describe_onnx(model).head.classes == 6
    write("weights.bin", b"\1" + Path("weights.bin").read_bytes()[1:])
    assert load_onnx(FILE).sha256 != model.sha256
    Path("weights.bin").unlink()
    with pytest.raises(InputError, match="external weights"):
        load_onnx(FILE)


@pytest.mark.parametrize(
    ("name", "precision"),
    [("yolov5n_fp32", "fp32"), ("yolov5n_fp16", "fp16"), ("yolov5n_qdq_320", "int8")],
)
def test_precision_comes_from_the_graph(real, name, precision):
    renamed = write("int8_fp16.onnx", (real / "models" / f"{name}.onnx").read_bytes())
    assert load_onnx(renamed).precision == precision
