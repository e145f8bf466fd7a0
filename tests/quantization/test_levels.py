"""Gains for loud channels, and the level of an INT8 model's scores."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import trteval
from tests.support.tiny import pictures, run, tiny_model
from trteval.data.paths import find_images
from trteval.model.edit import copy_of
from trteval.model.onnx_file import load_onnx
from trteval.progress import silent
from trteval.quantization.float_model import FloatModel
from trteval.quantization.gains import drop_idle_gains, measure_gains, with_gains
from trteval.quantization.score_level import level_scores
from trteval.synthetic import MODEL_PATH


def loud(weights):
    weights["merge_w"][0] *= 200
    weights["head16_w"][:, 0] /= 200


def test_gains_go_only_before_loud_channels_and_change_no_value():
    images = pictures(Path("pictures"))
    source = FloatModel(load_onnx(Path(tiny_model(change=loud))), None)
    gains = measure_gains(source.probe, source.blank, source.inputs(images), source.path)
    assert list(gains) == ["head16_raw"]
    assert gains["head16_raw"][0] == 1 < min(gains["head16_raw"][1:])
    evened = with_gains(source.layout, gains)
    np.testing.assert_allclose(run(evened), run(source.layout.model), atol=1e-3)
    drop_idle_gains(evened.graph, gains)
    assert len(evened.graph.node) == len(source.layout.model.graph.node)
    np.testing.assert_allclose(run(evened), run(source.layout.model), atol=1e-3)


def test_the_int8_graph_has_the_gains_and_is_sound():
    calib = pictures(Path("pictures"))[0].parent
    trteval.quantize(
        tiny_model(change=loud), precision="int8", calib=calib, min_int8=1, out="q.onnx"
    )
    assert trteval.check("q.onnx").passed
    assert any(node.output[0] == "head16_raw/evened" for node in onnx.load("q.onnx").graph.node)


@pytest.mark.parametrize("offset", [-0.5, 0, 0.3])
def test_scores_are_brought_back_to_their_level(shapes, offset):
    source = FloatModel(load_onnx(MODEL_PATH), None)
    model, head = copy_of(source.layout.model), source.detector.head
    biases = {f"{conv.output}/bias": conv.bias for conv in source.layout.last_convs}
    tensors = [one for one in model.graph.initializer if one.name in biases]
    for tensor in tensors:
        shifted = biases[tensor.name].copy()
        shifted[4 :: head.channels] += offset
        tensor.CopyFrom(numpy_helper.from_array(shifted, tensor.name))
    level_scores(source, model, find_images(shapes.parent), silent)
    assert len(tensors) == 3
    for tensor in tensors:
        np.testing.assert_allclose(numpy_helper.to_array(tensor), biases[tensor.name], atol=0.005)
