"""How often the interval holds the true INT8 difference, and how often a verdict passes falsely.

The 512 labelled images stand for the world, and each trial draws a set from them. A false pass is
counted at the hardest limit there is: one that the true loss only just exceeds.
"""

import logging
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from common import YOLOV5N, all_labelled, data_folder, subset, yolov5n_run

import trteval
from trteval.metrics.matching import match
from trteval.metrics.weighted import class_mean, weighted_ap
from trteval.model.onnx_file import load_onnx
from trteval.quantization.float_model import FloatModel
from trteval.quantization.int8 import write_qdq
from trteval.run.folder import load_data
from trteval.settings.verdict import Resampling
from trteval.verdict.bootstrap import change, draw_weights

TRIALS = 500
DATA = data_folder()


def difference(runs, drawn, resampling):
    weights = draw_weights(resampling, np.arange(len(drawn)))
    aps = [class_mean(weighted_ap(match(*subset(run, drawn)), weights)) for run in runs]
    return change(*aps, resampling.confidence)


logging.disable(logging.WARNING)
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    data, layout = all_labelled(Path(folder)), FloatModel(load_onnx(YOLOV5N), None).layout
    limits = trteval.calibrate(YOLOV5N, DATA / "calib", method="minmax").ranges.limits
    onnx.save(write_qdq(layout, [conv.at for conv in layout.convs], limits), "int8.onnx")
    int8 = trteval.evaluate("int8.onnx", data, protocols=["yolov5"], plots=False)
    runs = [yolov5n_run(data, Path(folder)), load_data(int8)]

world, rule = len(runs[0].images), Resampling()
truth = difference(runs, np.arange(world), replace(rule, confidence=0)).value
print(f"Min-max INT8 changes AP by {truth * 100:.2f} points on all {world} images.")
for images in (100, 300):
    random = np.random.default_rng(images)
    sets = (np.sort(random.integers(world, size=images)) for _ in range(TRIALS))
    found = [difference(runs, drawn, replace(rule, seed=n)) for n, drawn in enumerate(sets)]
    low, high = np.array([(one.low, one.high) for one in found]).T
    covered = (low <= truth) & (truth <= high)
    print(
        f"{images} images, {TRIALS} trials: coverage {covered.mean():.1%}, "
        f"false passes {(low > truth).mean():.1%}, half-width {(high - low).mean() * 50:.2f}",
        flush=True,
    )
