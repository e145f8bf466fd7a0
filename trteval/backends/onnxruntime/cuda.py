"""ONNX Runtime's CUDA provider as a network: bound to our buffers, and queued on our stream."""

from trteval.backends.gpu import Network
from trteval.cuda.driver import Driver
from trteval.model.detector import Detector
from trteval.model.onnx_file import OnnxFile
from trteval.model.session import Session
from trteval.system.files import sha256_of


class OrtCudaNetwork(Network):
    def __init__(self, driver: Driver, model: OnnxFile, detector: Detector, threads: int) -> None:
        super().__init__(driver, driver.stream(), detector)
        self._session = Session(
            model.proto, model.path, gpu=driver.gpu.index, stream=self.stream, threads=threads
        )
        driver.on_close(self._session.close)
        outputs = zip(detector.outputs, self.outputs, strict=True)
        self._session.bind(
            (detector.input, detector.input_type, detector.input_shape, self.input),
            [(one.name, one.dtype, one.shape, address) for one, address in outputs],
        )

    def reads_its_buffer(self) -> bool:
        """Whether the output follows the input.

        Where the node that reads the image has no CUDA kernel, ONNX Runtime copies a bound input
        to the host once, as it is bound, and would give every image that copy's detections.
        """
        driver, detector = self._driver, self.detector
        image = driver.pinned(detector.input_shape, detector.input_type)
        outputs = set()
        for brightness in (0, detector.input_format.maximum):
            image[:] = brightness
            driver.upload(self.input, image, self.stream)
            self.enqueue()
            outputs.add(sha256_of(self.last_outputs()[0].tobytes()))
        return len(outputs) > 1

    def enqueue(self) -> None:
        self._session.enqueue()

    def can_capture(self) -> bool:
        return False  # it may allocate, or run a node on the CPU, in any call
