"""Deserialise an engine, and explain it when TensorRT will not."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trteval.backends.tensorrt.file import EngineFile
from trteval.backends.tensorrt.versions import TensorRT, is_out_of_memory
from trteval.cuda.gpus import Gpu
from trteval.errors import DeviceError, InputError, TrtevalError
from trteval.progress import log

_REBUILD = "Build it again on this device from its ONNX file: trteval build model.onnx"
_CAUSES = {
    "not compatible with this version|Version tag": (
        f"it was built by another TensorRT version. {_REBUILD}"
    ),
    "incompatible device|compute capability|platform": (
        f"it was built for another GPU or platform. {_REBUILD}"
    ),
    "plugin": "it needs a plugin. Name that library with --plugin",
    "magicTag": "it is not a TensorRT engine. Give an engine or an ONNX file",
}


class Messages:
    """TensorRT reports a failure by returning None or False, and gives the reason only here.

    All the engines of a process share one, as they share TensorRT's logger.
    """

    def __init__(self) -> None:
        self.errors: list[str] = []

    def __call__(self, severity: str, message: str) -> None:
        if severity in ("ERROR", "INTERNAL_ERROR"):
            self.errors.append(message.strip())
        elif severity == "WARNING":
            log.warning("TensorRT: %s", message.strip())

    def take(self) -> str:
        reasons, self.errors = " ".join(dict.fromkeys(self.errors)), []
        return reasons or "it gave no reason"


_MESSAGES = Messages()


class LoadedEngine:
    """An engine with the logger and runtime that must outlive it. A GPU's context is current."""

    def __init__(
        self,
        trt: TensorRT,
        file: EngineFile,
        gpu: Gpu,
        plugins: Sequence[Path] = (),
        dla_core: int | None = None,
    ) -> None:
        self.trt, self.file, self.messages = trt, file, _MESSAGES
        self.messages.take()  # what an earlier engine left
        self._gpu = gpu
        self._logger = trt.logger(self.messages)
        trt.load_plugins(self._logger, plugins)
        try:
            self._runtime = trt.api.Runtime(self._logger)
        except TypeError:  # how the bindings report a null pointer
            raise self.failure("start") from None
        if dla_core is None and file.manifest:
            dla_core = file.manifest.recipe.dla_core
        self.dla_core = dla_core
        if dla_core is not None:
            if dla_core >= (cores := self._runtime.num_DLA_cores):
                self.close()
                raise DeviceError(f"{file.path}: no DLA core {dla_core}; {trt} finds {cores} here.")
            self._runtime.DLA_core = dla_core
        self.engine: Any = self._runtime.deserialize_cuda_engine(file.plan)
        if self.engine is None:
            self.close()
            raise self._refusal()

    def close(self) -> None:
        self.engine = None
        self._runtime = None

    def failure(self, action: str) -> DeviceError:
        reasons = self.messages.take()
        if is_out_of_memory(reasons):
            return DeviceError(
                f"{self.file.path}: {self._gpu.name} is out of memory. Use a smaller --batch, or "
                f"stop other programs that use the GPU.\n{self.trt}: {reasons}"
            )
        return DeviceError(f"{self.file.path}: {self.trt} could not {action}: {reasons}")

    def _refusal(self) -> TrtevalError:
        if is_out_of_memory(" ".join(self.messages.errors)):
            return self.failure("load it")
        file, reasons = self.file, self.messages.take()
        causes = (cause for words, cause in _CAUSES.items() if re.search(words, reasons, re.I))
        cause = next(causes, f"it may be cut off or damaged. {_REBUILD}")
        if file.has_known_header and file.is_rtx != self.trt.is_rtx:
            cause = f"TensorRT and TensorRT-RTX do not read each other's engines. {_REBUILD}"
        built = f"Built with {file.built_with}. " if file.built_with else ""
        return InputError(
            f"{file.path}: this engine cannot be loaded: {cause}.\n"
            f"{built}This is {self.trt} on {self._gpu}.\n"
            f"TensorRT says: {reasons}"
        )
