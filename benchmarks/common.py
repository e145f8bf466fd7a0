"""What the benchmark scripts share: the test data, and real raw outputs of YOLOv5n."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

import trteval
from trteval.boxes import Floats
from trteval.data.coco.annotations import write_coco
from trteval.data.dataset import Dataset
from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import to_network_input
from trteval.data.load import load_dataset
from trteval.data.predictions.results import CocoResults
from trteval.model.describe import describe_onnx
from trteval.model.detector import Detector
from trteval.model.onnx_file import load_onnx
from trteval.model.session import Session
from trteval.run.folder import RunData, load_data

# A process starts with its parent's peak memory as its own, so a small one stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def data_folder() -> Path:
    if folder := os.environ.get("TRTEVAL_TEST_DATA"):
        return Path(folder).absolute()
    sys.exit("Set TRTEVAL_TEST_DATA to the folder that docs/verification.md describes.")


YOLOV5N = data_folder() / "models" / "yolov5n_fp32.onnx"


def raw_outputs(images: Sequence[Path]) -> Iterator[tuple[Floats, Detector]]:
    """YOLOv5n's FP32 output for each image, computed one at a time."""
    model = load_onnx(YOLOV5N)
    detector, session = describe_onnx(model), Session(model.proto, model.path)
    for path in images:
        [batch] = load_batches([path], detector.size, 1, 1)  # no thread outlives this line
        inputs = {detector.input: to_network_input(batch.pixels, detector.input_type)}
        yield session.run([detector.head.output], inputs)[0][0], detector


def all_labelled(folder: Path) -> Path:
    """Write a data.yaml that pools the 512 labelled images."""
    sets = [data_folder() / name for name in ("coco112", "coco400")]
    config = yaml.safe_load((sets[0] / "data.yaml").read_text())
    images = [str(one / "images" / "val2017") for one in sets]
    (path := folder / "all.yaml").write_text(yaml.dump({"val": images, "names": config["names"]}))
    return path


def measure(*arguments: object, python: str = sys.executable) -> tuple[float, float]:
    """The seconds and peak megabytes of Python with these arguments, in a fresh folder."""
    command = [python, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, *command], capture_output=True, text=True, cwd=folder
        )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    seconds, kibibytes = map(float, done.stdout.split())
    return seconds, kibibytes * 1.024e-3


def yolov5n_run(data: Path, folder: Path, conf: float = 0.001) -> RunData:
    options = {"conf": conf, "protocol": ["yolov5"], "plots": False, "out": folder / "yolov5n"}
    return load_data(trteval.evaluate(YOLOV5N, data, device="cpu", **options))


def repeated(run: RunData, count: int) -> tuple[Dataset, CocoResults]:
    """A run's images over and over, under new ids."""
    images = np.arange(count) % len(run.images)
    samples = [replace(run.dataset.samples[old], id=new) for new, old in enumerate(images, 1)]
    slices = run.results.slices(len(run.images))
    rows = [np.arange(slices[old].start, slices[old].stop) for old in images]
    image = np.repeat(np.arange(len(images), dtype=np.int32), list(map(len, rows)))
    results = replace(run.results[np.concatenate(rows)], image=image)
    return replace(run.dataset, samples=samples), results


def many_images(folder: Path, images: int, distinct: int = 512) -> Path:
    """A COCO JSON of links to the labelled images, over and over under new ids."""
    dataset, samples = load_dataset(all_labelled(folder)), []
    (home := folder / f"set{images}").mkdir()
    for number, sample in zip(range(1, images + 1), itertools.cycle(dataset.samples[:distinct])):
        (home / f"{number}.jpg").symlink_to(sample.path)
        samples.append(replace(sample, id=number, file=f"{number}.jpg"))
    write_coco(replace(dataset, samples=samples), path := home / "truth.json")
    return path
