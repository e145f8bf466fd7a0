"""YOLOv5n at 416, or the pothole model, in four precisions, and its detections on shifted views.

All of it is kept in the folder that the script is given, so that a second run starts at once.
"""

import logging
import os
import pickle
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import onnx
from common import all_labelled, data_folder

import trteval
from trteval.backends.runtime import open_artifact
from trteval.data.load import load_dataset
from trteval.evaluation.classes import pair_classes
from trteval.evaluation.loop import detect_dataset
from trteval.model.onnx_file import load_onnx
from trteval.preparation.prepare import prepare
from trteval.progress import silent
from trteval.quantization.float_model import FloatModel
from trteval.quantization.int8 import write_qdq
from trteval.settings.data import AS_USUAL, DEFAULTS
from trteval.settings.runtime import RunSettings

IS_POTHOLE = "--pothole" in sys.argv
if IS_POTHOLE:
    sys.argv.remove("--pothole")
    FP32 = data_folder() / "models" / "pothole_v5n.onnx"
    CALIB = data_folder() / "pothole" / "images" / "train"
else:
    FP32 = data_folder() / "models" / "yolov5n_416_dynamic_batch.onnx"
    CALIB = data_folder() / "calib"


def enter_folder():
    if len(sys.argv) < 2:
        sys.exit("Name a folder to keep the models and their detections in.")
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    logging.disable(logging.WARNING)


def model(name):
    """`good` is the default INT8. `poor` is all INT8, with min-max ranges and rounded weights."""
    path = FP32 if name == "fp32" else Path(f"{name}.onnx")
    if not path.exists() and name == "poor":
        layout = FloatModel(load_onnx(FP32), None).layout
        limits = trteval.calibrate(FP32, CALIB, method="minmax").ranges.limits
        onnx.save(write_qdq(layout, [conv.at for conv in layout.convs], limits), path)
    elif not path.exists():
        how = {"precision": "int8", "calib": CALIB} if name == "good" else {"precision": "fp16"}
        trteval.quantize(FP32, out=path, **how)
    return load_onnx(path)


def detections(name, view, images):
    """Of this many of the labelled images."""
    if not (kept := Path(f"{name}-{images}-{view}.pickle")).exists():
        data = data_folder() / "pothole" / "data.yaml" if IS_POTHOLE else all_labelled(Path())
        dataset = load_dataset(data, replace(DEFAULTS, subset=images))
        settings = RunSettings(device="cpu")
        with closing(open_artifact(prepare(model(name), settings, silent), settings)) as backend:
            classes = pair_classes(dataset, backend.detector, DEFAULTS)
            found = detect_dataset(
                backend, dataset, classes, AS_USUAL, None, None, silent, view=view
            )
        kept.write_bytes(pickle.dumps(replace(found, detections=[])))
    return pickle.loads(kept.read_bytes())
