from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support.datasets import picture, write
from trteval import InputError
from trteval.data.images.batches import load_batches
from trteval.data.images.decode import open_image, read_size
from trteval.data.images.letterbox import Size
from trteval.data.paths import find_images


def decode(content, path, exif=True):
    return open_image(write(path, content), exif).decode()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_the_header_size_is_the_decoded_size(suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = picture(f"a.{suffix}", 40, 20, exif=exif)
    expected = (20, 40) if orientation > 4 else (40, 20)
    bgr = decode(path.read_bytes(), path)
    assert read_size(path) == bgr.shape[1::-1] == expected
    upright = ImageOps.exif_transpose(Image.open(path))
    np.testing.assert_allclose(bgr[..., ::-1], np.array(upright, int), atol=3)


def test_a_jpeg_may_have_a_trailer_but_not_a_blank_end():
    path = picture("a.jpg")
    content = path.read_bytes()
    assert (decode(content + b"\xff\xda a video", path) == decode(content, path)).all()
    with pytest.raises(InputError, match="cannot be decoded"):
        decode(content[:-900] + bytes(900), path)


@pytest.mark.parametrize("share", [0, 0.01, 0.6, 0.95])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp"])
def test_a_cut_off_image_is_an_error(suffix, share):
    content = picture(f"a.{suffix}").read_bytes()
    with pytest.raises(InputError, match=f"a.{suffix}: this image cannot be decoded"):
        decode(content[: int(len(content) * share)], Path(f"a.{suffix}"))


def test_hidden_and_system_files_are_passed_over():
    for name in ["b.JPG", "sub/a é.v2.png", "._b.JPG", ".git/c.png", "__MACOSX/d.jpg", "Thumbs.db"]:
        write(f"set/{name}", "")
    assert find_images(Path("set")) == [Path("set/b.JPG"), Path("set/sub/a é.v2.png")]


@pytest.mark.parametrize("workers", [1, 5])
def test_batches_keep_their_order_and_pad_the_last(workers):
    paths = [picture(f"{n}.png", 10 + n, 10) for n in range(7)]
    batches = list(load_batches(paths, Size(32, 32), 3, workers))
    widths = [[image.letterbox.native.width for image in batch.images] for batch in batches]
    assert widths == [[10, 11, 12], [13, 14, 15], [16]]
    assert batches[-1].pixels.shape == (3, 32, 32, 3)
    assert (batches[-1].pixels[1:] == 114).all()
