"""Import ONNX Runtime: late, so that telemetry is off first, and only if it will not abort."""

import functools
import os
import platform
from importlib import import_module
from typing import Any

import onnx

from trteval.errors import SEE_DOCTOR, DeviceError, lacks_memory
from trteval.progress import Progress, silent
from trteval.system.children import CrashError, call_in_child
from trteval.system.jetson import offline_cores


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if platform.machine() == "aarch64" and (cores := offline_cores()) and _aborts():
        raise DeviceError(
            f"ONNX Runtime aborts while CPU cores are offline ({cores} here), as they are in a "
            "Jetson's low power modes; PyPI's versions 1.19 to 1.26 have this fault. "
            f"{SEE_DOCTOR}"
        )
    try:
        return import_module("onnxruntime")
    except ImportError as error:
        if lacks_memory(error):
            raise
        raise DeviceError(f"ONNX Runtime cannot be imported: {error}. {SEE_DOCTOR}") from None


def one_convolution() -> onnx.ModelProto:
    """The smallest graph that needs cuDNN on a GPU. It doubles `x`, of shape (1, 1, 4, 4)."""
    return onnx.parser.parse_model(
        """<ir_version: 7, opset_import: ["": 13]>
        trial (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y) <float[1, 1, 1, 1] w = {2}>
        { y = Conv(x, w) }"""
    )


@functools.cache
def _aborts() -> bool:
    """Tried in a child process, since other builds of the same versions are sound."""
    try:
        call_in_child(_start, silent, cleans_up=False)
    except CrashError as error:
        return "SIGABRT" in error.ending
    except ImportError:
        pass
    return False


def _start(_: Progress) -> None:
    """Some versions abort as they are imported, and others in their first session."""
    graph = one_convolution().SerializeToString()
    import_module("onnxruntime").InferenceSession(graph, providers=["CPUExecutionProvider"])
