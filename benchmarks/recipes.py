"""What INT8 costs each real model, beside ONNX Runtime's quantiser and NNCF (pip install nncf).

FOLDER keeps the graphs and their runs, so that a second call makes only what is missing.
"""

import argparse
import json
import logging
import os
import sys
from pathlib import Path

import numpy as np
import yaml
from common import all_labelled, data_folder, measure
from quantisers import TOOLS

import trteval
from trteval.data.paths import find_images
from trteval.estimates import interval
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import load_onnx
from trteval.quantization.float_model import FloatModel

DATA, QUANTISERS = data_folder(), Path(__file__).absolute().with_name("quantisers.py")
MODELS = {
    "yolov5n": "yolov5n_fp32",
    "pothole": "pothole_v5n",
    "yolo26n": "yolo26n",
    "yolov8n-seg": "yolov8n_seg_320",
    "yolox-nano": "yolox_nano",
    "deimv2-atto": "deimv2_atto",
}
DEVELOPED_ON = 120  # the first images of coco400, on which the recipe's constants were chosen
# The least share in INT8, and the most points of AP lost and of score drift.
BOUNDS = {"trteval": (0.85, 0.4, 0.5), "trteval-fp16": (0, 0.1, 0.1)}
HEADERS = [
    "Model",
    "FP32 AP",
    "Tool",
    "In INT8",
    "Views",
    "AP change",
    "Score drift",
    "False positives",
]
HEADERS += ["CPU seconds", "Peak MB"]


def images_for(model: str) -> tuple[Path, Path]:
    """Give those to calibrate on, and a labelled set that had no part in choosing constants."""
    if model == "pothole":
        return DATA / "pothole" / "images" / "train", DATA / "pothole" / "data.yaml"
    unseen = find_images(DATA / "coco400" / "images")[DEVELOPED_ON:]
    held_out = [*find_images(DATA / "coco112" / "images"), *unseen]
    (listing := Path("held-out.txt").absolute()).write_text("\n".join(map(str, held_out)))
    config = yaml.safe_load((labelled := all_labelled(Path.cwd())).read_text())
    labelled.write_text(yaml.dump({**config, "val": str(listing)}))
    return DATA / "calib", labelled


def quantised(name: str, tool: str, model: Path, calib: Path) -> tuple[Path, float, float]:
    """Give the graph, and the CPU seconds and megabytes that it took."""
    graph, cost = (Path(f"{name}-{tool}.{end}").absolute() for end in ("onnx", "json"))
    if not cost.exists():
        graph.unlink(missing_ok=True)
        before = sum(os.times()[2:4])
        _, megabytes = measure(QUANTISERS, tool, model, calib, graph)
        cost.write_text(json.dumps([sum(os.times()[2:4]) - before, megabytes]))
    return graph, *json.loads(cost.read_text())


def evaluated(graph: Path, data: Path, views: int) -> trteval.Run:
    if (out := Path(f"{graph.stem}-{views}-views")).exists():
        return trteval.load_run(out)
    options = {"protocol": ["coco"], "coco_eval": "fast", "plots": False, "views": views}
    # A ruined graph without names would be stopped, as if its classes were in another order.
    options |= {} if load_onnx(graph).names else {"names": data}
    return trteval.evaluate(graph, data, device="cpu", out=out, **options)


def main(wanted: argparse.Namespace) -> int:
    print(f"| {' | '.join(HEADERS)} |\n{'| --- ' * len(HEADERS)}|")
    missed = 0
    for name in wanted.models:
        model, (calib, data) = DATA / "models" / f"{MODELS[name]}.onnx", images_for(name)
        source, reference = FloatModel(load_onnx(model), None), evaluated(model, data, wanted.views)
        for tool in wanted.tools:
            graph, seconds, megabytes = quantised(name, tool, model, calib)
            kinds = dict(conv_precisions(load_onnx(graph).proto))
            int8 = np.array([kinds[conv] == "int8" for conv in source.costs.names])
            share = float(source.costs.share(int8))
            views = wanted.views if tool.startswith("trteval") else 1  # the others lose more
            result = trteval.compare(reference, evaluated(graph, data, views))
            ap, false = result.delta.ap, result.delta.false_positives_per_image
            drift = result.agreement.score_drift
            cells = [
                name,
                f"{reference.metrics.coco.ap * 100:.1f}",
                tool,
                f"{share:.1%}",
                str(views),
                interval(ap),
            ]
            cells += [f"{drift.value * 100:+.2f}" if drift else "-"]
            cells += [f"{false.value / false.reference:+.1%}", f"{seconds:.0f}", f"{megabytes:.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
            if bounds := BOUNDS.get(tool):
                points = -ap.value * 100, abs(drift.value) * 100
                missed += share < bounds[0] or any(np.greater(points, bounds[1:]))
    return int(wanted.check and missed > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--tools", nargs="+", choices=TOOLS, default=["trteval", "onnxruntime", "nncf"]
    )
    parser.add_argument("--views", type=int, default=4)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a row misses BOUNDS")
    logging.disable(logging.WARNING)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.folder)
    sys.exit(main(arguments))
