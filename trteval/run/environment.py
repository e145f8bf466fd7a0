"""The versions of everything that could move a figure."""

import os
import platform
from importlib import metadata

import cv2
import numpy as np

import trteval


def describe_environment() -> dict[str, str]:
    return {
        "trteval": trteval.__version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "host": platform.node(),
        "cpu": f"{cpu_name()}, {os.cpu_count()} cores",
        "numpy": np.__version__,
        "opencv": cv2.__version__,
        "onnx": metadata.version("onnx"),
        "pycocotools": metadata.version("pycocotools"),
    }


def cpu_name() -> str:
    try:
        with open("/proc/cpuinfo", encoding="utf-8") as lines:
            return next(line.split(":")[1].strip() for line in lines if "model name" in line)
    except (OSError, StopIteration):
        return platform.processor() or platform.machine()
