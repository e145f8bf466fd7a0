"""What the benchmark scripts share: the test data, and real raw outputs of YOLOv5n."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

import trteval
from trteval.boxes import Floats, Ints
from trteval.data.batches import load_batches, to_network_input
from trteval.data.dataset import Dataset
from trteval.data.paths import find_images
from trteval.data.predictions import CocoResults
from trteval.model.detector import Detector, describe_onnx
from trteval.model.onnx_file import load_onnx
from trteval.model.session import Session
from trteval.run.folder import RunData, load_data


def data_folder() -> Path:
    if folder := os.environ.get("TRTEVAL_TEST_DATA"):
        return Path(folder).absolute()
    sys.exit("Set TRTEVAL_TEST_DATA to the folder that docs/verification.md describes.")


def raw_outputs(images: Path, limit: int | None = None) -> Iterator[tuple[Floats, Detector]]:
    """YOLOv5n's FP32 output for each image, computed one at a time."""
    model = load_onnx(data_folder() / "models" / "yolov5n_fp32.onnx")
    detector, session = describe_onnx(model), Session(model.proto, model.path)
    for path in find_images(images)[:limit]:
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


def measure(*arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of Python with these arguments, in a fresh folder."""
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode()}")
    return seconds, usage.ru_maxrss * 1.024e-3


def yolov5n_run(data: Path, folder: Path, conf: float = 0.001) -> RunData:
    model = data_folder() / "models" / "yolov5n_fp32.onnx"
    options = {"conf": conf, "protocols": ["yolov5"], "plots": False, "out": folder / "yolov5n"}
    return load_data(trteval.evaluate(model, data, device="cpu", **options))


def subset(run: RunData, images: Ints) -> tuple[Dataset, CocoResults]:
    """These images of a run, under new ids. One may be taken several times."""
    samples = [replace(run.dataset.samples[old], id=new) for new, old in enumerate(images, 1)]
    slices = run.results.slices(len(run.images))
    rows = [np.arange(slices[old].start, slices[old].stop) for old in images]
    image = np.repeat(np.arange(len(images), dtype=np.int32), list(map(len, rows)))
    results = replace(run.results[np.concatenate(rows)], image=image)
    return replace(run.dataset, samples=samples), results


def repeated(run: RunData, images: int) -> tuple[Dataset, CocoResults]:
    return subset(run, np.arange(images) % len(run.images))
