"""The TensorRT double on the emulated GPU, executing with OpenVINO (pip install openvino).

Its figures are a CPU compiler's. They say nothing of TensorRT or of a GPU.
"""

import logging
import os
import sys
from pathlib import Path

from common import data_folder

ROOT = Path(__file__).absolute().parents[1]
sys.path[:0] = map(str, (ROOT, ROOT / "tests" / "emulator" / "tensorrt_site"))

import trteval  # noqa: E402
import trteval.acceptance.worker  # noqa: E402
from tests.emulator import libcuda  # noqa: E402
from tests.emulator.device import Device  # noqa: E402
from tests.emulator.kernels import compile_kernels  # noqa: E402
from tests.emulator.steps import EmulatedChild  # noqa: E402

DATA = data_folder()
MODELS = {  # each with its images to calibrate on, and its labelled set
    "yolov5n": ("yolov5n_416_dynamic_batch", "calib", "coco400"),
    "pothole": ("pothole_v5n", "pothole/images/train", "pothole"),
}


def enter(folder):
    """`folder` keeps the graphs, so that a second run starts at once."""
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    logging.disable(logging.WARNING)
    kernels = compile_kernels()
    os.environ.update(DOUBLE_GPU="rig", DOUBLE_TENSORRT="10.3", DOUBLE_KERNELS=kernels._name)
    libcuda.load()
    libcuda.device = Device(kernels)
    trteval.acceptance.worker.Child = EmulatedChild


def use(compiler):
    """`openvino`, or `openvino-uint8`, which avoids its fault. Each has engines of its own."""
    os.environ.update(DOUBLE_COMPILER=compiler, DOUBLE_GPU=compiler)
    for path in Path("engines").glob("*.engine*"):
        path.unlink()


def files_of(name):
    """Give the FP32 model, its default INT8, the calibration images and the labelled set."""
    model, calib, data = MODELS[name]
    model, calib, int8 = DATA / "models" / f"{model}.onnx", DATA / calib, Path(f"{name}-int8.onnx")
    if not int8.exists():
        trteval.quantize(model, precision="int8", calib=calib, out=int8)
    return model, int8, calib, DATA / data / "data.yaml"
