"""What an install holds. As a script, it checks the trteval that is installed."""

import re
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

ROOT = Path(__file__).parents[1]


def check_package():
    source, installed = ROOT / "trteval", resources.files("trteval")
    files = [path for path in source.rglob("*.*") if "__pycache__" not in path.parts]
    assert {".cu", ".html", ".css", ".onnx", ".typed"} <= {path.suffix for path in files}
    for path in files:
        assert (installed / str(path.relative_to(source))).read_bytes() == path.read_bytes(), path


def test_the_kernels_templates_and_demo_model_are_installed():
    assert subprocess.run([sys.executable, __file__]).returncode == 0


def test_a_jetson_gets_the_same_dependencies_but_for_its_own():
    def bounds(lines):
        return dict(re.findall(r"(?m)^([\w-]+)\b[^;#\n]*?>=([\d.]+)", "\n".join(lines)))

    wanted = bounds(line for line in metadata.requires("trteval") if "extra ==" not in line)
    for own in ("opencv-python-headless", "onnxruntime", "onnxruntime-gpu"):
        del wanted[own]
    assert bounds([(ROOT / "requirements-jetson.txt").read_text()]) == wanted


if __name__ == "__main__":
    check_package()
