"""Feed TensorRT's own calibrator, inside the builder's process."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from trteval.backends.tensorrt.calibration import ImplicitCalibration
from trteval.cuda.choose import choose_driver
from trteval.cuda.driver import Pointer
from trteval.cuda.gpus import find_gpu
from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import to_network_input
from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.progress import Progress
from trteval.system.children import abort


class Feed:
    """TensorRT treats an exception in a callback as the end of the data, and builds with what it
    has. So an exception here ends the process instead."""

    def __init__(
        self, calibration: ImplicitCalibration, shape: tuple[int, int, int, int], progress: Progress
    ) -> None:
        self._calibration, self._shape, self._progress = calibration, shape, progress
        self.written_cache, self._resources = b"", ExitStack()
        self._batches = self._upload()
        if calibration.images:  # before TensorRT starts, since it makes a context current
            gpu = find_gpu(0)
            self._driver = self._resources.enter_context(closing(choose_driver(gpu)(gpu)))

    def next_batch(self) -> list[int] | None:
        try:
            pointer = next(self._batches, None)
        except Exception as error:
            abort(error)
        return None if pointer is None else [pointer]

    def read_cache(self) -> bytes | None:
        return self._calibration.cache.encode() or None

    def write_cache(self, content: memoryview) -> None:
        self.written_cache = bytes(content)

    def close(self) -> None:
        self._resources.close()

    def _upload(self) -> Iterator[Pointer]:
        if not (images := self._calibration.images):
            raise InputError(
                "TensorRT did not accept the calibration cache, which may be another version's. "
                "Give --calib the images, with --calibrator."
            )
        batch, _, height, width = self._shape
        # The last batch is filled with real images, since grey ones would count.
        paths = [Path(images[n % len(images)]) for n in range(-(-len(images) // batch) * batch)]
        driver = self._driver
        staging = driver.pinned(self._shape, "float32")
        buffer, stream, arrived = driver.allocate(staging.nbytes), driver.stream(), driver.event()
        wanted, exif = self._calibration.input_format, self._calibration.exif
        batches = load_batches(paths, Size(width, height), batch, 2, wanted.resize, exif)
        with closing(batches):
            for done, loaded in enumerate(batches, 1):
                staging[:] = to_network_input(loaded.pixels, wanted=wanted)
                driver.upload(buffer, staging, stream)
                driver.record(arrived, stream)
                driver.synchronize(arrived)
                self._progress("Calibrating", done * batch, len(paths))
                yield buffer
