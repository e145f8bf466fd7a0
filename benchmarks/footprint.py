"""Peak memory and wall time of whole processes. Name some to run only those."""

import sys
import tempfile
from pathlib import Path

from common import YOLOV5N, data_folder, many_images, measure

from trteval.data.paths import find_images

DATA = data_folder()


def ten_times(folder: Path) -> Path:
    """Copies that differ in a byte after the picture, so that each counts as another image."""
    for image in find_images(DATA / "calib"):
        for copy in range(10):
            (folder / f"{copy}-{image.name}").write_bytes(image.read_bytes() + bytes([copy]))
    return folder


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as many, tempfile.TemporaryDirectory() as other:
        large = many_images(Path(other), 5000)
        int8 = ["quantize", YOLOV5N, "--precision=int8", "--out=int8.onnx", "--calib"]
        commands = {
            "demo": ["demo"],
            "eval": ["eval", YOLOV5N, "--data", DATA / "coco400" / "data.yaml"],
            "eval-5000": ["eval", YOLOV5N, "--data", large, "--coco-eval=fast"],
            "int8": [*int8, DATA / "calib"],
            "int8-640": [*int8, ten_times(Path(many)), "--samples=640"],
        }
        for name in sys.argv[1:] or commands:
            seconds, megabytes = measure("-m", "trteval", *commands[name])
            print(f"{name}: {seconds:.1f} s, peak {megabytes:.0f} MB", flush=True)
