"""Launch the kernel that turns uint8 images on the GPU into the network's input."""

import struct
from pathlib import Path

from trteval.cuda.compiler import cubin_for
from trteval.cuda.driver import Driver, Pointer, Stream
from trteval.data.images.input_format import STANDARD, InputFormat
from trteval.data.images.letterbox import Size

SOURCE = Path(__file__).with_name("preprocess.cu")
_THREADS = 256
_IMAGES = struct.Struct("2Q3if")


class Preprocessor:
    def __init__(
        self, driver: Driver, batch: int, size: Size, dtype: str, wanted: InputFormat = STANDARD
    ) -> None:
        self._driver, pixels = driver, size.width * size.height
        self._settings = (pixels, dtype == "float16", wanted.channels == "bgr", wanted.divisor)
        self._grid = (-(-pixels // _THREADS), batch)
        [self._kernel] = driver.kernels(cubin_for(SOURCE, driver.gpu)[0], "preprocess")

    def enqueue(self, pixels: Pointer, planes: Pointer, stream: Stream) -> None:
        """From (batch, height, width, 3) at `pixels` to (batch, 3, height, width) at `planes`."""
        images = _IMAGES.pack(pixels, planes, *self._settings)
        self._driver.launch(self._kernel, self._grid, _THREADS, images, stream)
