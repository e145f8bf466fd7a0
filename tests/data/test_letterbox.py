import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trteval.data.images.letterbox import Letterbox, Size, round_trip

natives = st.builds(Size, st.integers(1, 900), st.integers(1, 900))
canvases = st.builds(Size, *[st.integers(1, 12).map(lambda n: n * 32)] * 2)


def painted(letterbox, bgr):
    out = np.empty((*letterbox.canvas[::-1], 3), np.uint8)
    letterbox.paint(bgr, out)
    return out


@pytest.mark.parametrize(
    ("native", "resized"),
    [
        ((640, 427), (640, 427)),
        ((638, 400), (639, 401)),
        ((9000, 3), (640, 1)),
        ((1, 1), (640, 640)),
    ],
)
def test_sizes_are_truncated(native, resized):
    assert Letterbox.fit(Size(*native), Size(640, 640)).resized == resized


@given(natives, canvases)
def test_the_image_is_centred_in_grey_as_rgb(native, canvas):
    letterbox = Letterbox.fit(native, canvas)
    out = painted(letterbox, np.full((*native[::-1], 3), (10, 20, 30), np.uint8))

    width, height = letterbox.resized
    assert min(canvas.width - width, canvas.height - height) in (0, 1)
    half_x, half_y = (canvas.width - width) / 2, (canvas.height - height) / 2
    pads = [(round(half - 0.1), round(half + 0.1)) for half in (half_y, half_x)]
    inner = np.full((height, width, 3), (30, 20, 10), np.uint8)
    np.testing.assert_array_equal(out, np.pad(inner, [*pads, (0, 0)], constant_values=114))


@pytest.mark.parametrize(("side", "method"), [(50, cv2.INTER_LINEAR), (300, cv2.INTER_AREA)])
def test_enlarging_is_linear_and_shrinking_averages(side, method):
    bgr = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    out = painted(Letterbox.fit(Size(side, side), Size(96, 96)), bgr)
    np.testing.assert_array_equal(out[..., ::-1], cv2.resize(bgr, (96, 96), interpolation=method))


@given(natives, canvases, st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_labels_take_the_way_of_a_perfect_detection(native, canvas, shares):
    letterbox = Letterbox.fit(native, canvas)
    box = np.array([shares]) * (native * 2)
    on_canvas = np.array([shares]) * (letterbox.resized * 2) + letterbox.margin * 2
    back = letterbox.to_native(on_canvas)
    np.testing.assert_allclose(back, round_trip(box, [letterbox], [len(box)]), atol=1e-6)
    np.testing.assert_allclose(back[:, 1::2], box[:, 1::2], atol=1e-6)


@given(natives, canvases, st.lists(st.floats(-2000, 2000, width=32), min_size=4, max_size=4))
def test_boxes_come_back_inside_the_image(native, canvas, box):
    back = Letterbox.fit(native, canvas).to_native(np.float32([box]))
    assert back.dtype == np.float32
    assert (back >= 0).all() and (back <= native * 2).all()


def test_the_way_back_uses_the_fractional_margin_and_the_ratio_of_heights():
    letterbox = Letterbox.fit(Size(500, 333), Size(640, 640))  # 640x426, so a ratio of 426/333
    back = letterbox.to_native(np.array([[426.0, 107, 639, 533]]))
    np.testing.assert_allclose(back, [[333, 0, 499.5, 333]])
    odd = Letterbox.fit(Size(640, 427), Size(640, 640))
    assert odd.to_native(np.array([[0, 110.0, 9, 120]])).tolist() == [[0, 3.5, 9, 13.5]]
