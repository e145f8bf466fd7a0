"""The demo model's INT8, for a fixture that several tests share."""

import pytest

import trteval
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.dataset import write_dataset


def demo_int8(folder, images, **options):
    """Give its path, and the folder of the images that it was calibrated on."""
    calib = write_dataset(folder / "images", images, first=100).parent
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        options |= {"precision": "int8", "calib": calib, "out": folder / "8.onnx"}
        return trteval.quantize(MODEL_PATH, **options).path, calib
