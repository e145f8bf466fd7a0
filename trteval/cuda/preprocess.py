"""Launch the kernel that turns uint8 images on the GPU into the network's input."""

import struct
from pathlib import Path

import numpy as np

from trteval.cuda.compiler import cubin_for
from trteval.cuda.driver import Driver, Pointer, Stream
from trteval.data.images.input_format import STANDARD, InputFormat, to_network_input
from trteval.data.images.letterbox import Size

SOURCE = Path(__file__).with_name("preprocess.cu")
_THREADS = 256
_IMAGES = struct.Struct("3Q4i")
_GREYS = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 1, 256, 3)


class Preprocessor:
    """Gives what `to_network_input` gives. Its work is queued on `stream`."""

    def __init__(
        self,
        driver: Driver,
        stream: Stream,
        batch: int,
        size: Size,
        dtype: str,
        wanted: InputFormat = STANDARD,
        channels_last: bool = False,
    ) -> None:
        self._driver = driver
        self._stream = stream
        values = to_network_input(_GREYS, dtype, wanted)
        pixels = size.width * size.height
        table = driver.constant(values, stream)
        self._settings = (table, pixels, values.itemsize, wanted.channels == "bgr", channels_last)
        self._grid = (-(-pixels // _THREADS), batch)
        [self._kernel] = driver.kernels(cubin_for(SOURCE, driver.gpu)[0], "preprocess")

    def enqueue(self, pixels: Pointer, network_input: Pointer) -> None:
        """`pixels` are (batch, height, width, 3)."""
        images = _IMAGES.pack(pixels, network_input, *self._settings)
        self._driver.launch(self._kernel, self._grid, _THREADS, images, self._stream)
