"""What each way to FP16 and INT8 costs YOLOv5n, with ONNX Runtime's quantiser as the baseline."""

import argparse
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import yaml
from common import YOLOV5N, all_labelled, data_folder

import trteval
from trteval.data.paths import find_images
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import load_onnx
from trteval.model.ort_library import import_onnxruntime
from trteval.model.session import Session
from trteval.progress import silent
from trteval.quantization.float_model import FloatModel
from trteval.quantization.harm import Reference
from trteval.quantization.int8 import write_qdq
from trteval.quantization.ranges import measure_limits
from trteval.settings.conversion import CLIPPING_METHODS
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.dataset import write_dataset

DATA = data_folder()
MODELS = {
    "640": YOLOV5N,
    "416": YOLOV5N.with_name("yolov5n_416_dynamic_batch.onnx"),
    "demo": MODEL_PATH,
}
DEVELOPED_ON = 120  # the first images of coco400, on which the recipe's constants were chosen
FP16, DEFAULT = "trteval FP16", "trteval INT8, the default"
# The least share, and the most borders, points lost and harm x 1,000.
BOUNDS = {FP16: (0, 0, 0.1, 0.01), DEFAULT: (0.9, 6, 0.4, 3.5)}


def images_for(model: str) -> tuple[Path, list[Path], Path]:
    """Those to calibrate on, those for harm, and a labelled set for AP."""
    if model == "demo":
        labelled = write_dataset(Path("test"), 500)
        return write_dataset(Path("own"), 64, first=500), find_images(labelled.parent), labelled
    unseen = find_images(DATA / "coco400" / "images")
    held_out = [*find_images(DATA / "coco112" / "images"), *unseen[DEVELOPED_ON:]]
    (listing := Path("held-out.txt").absolute()).write_text("\n".join(map(str, held_out)))
    config = yaml.safe_load((labelled := all_labelled(Path.cwd())).read_text())
    labelled.write_text(yaml.dump({**config, "val": str(listing)}))
    return DATA / "calib", unseen, labelled


def stock(source: FloatModel, calib: Path, name: str, **options: object) -> list[Path]:
    import_onnxruntime()
    from onnxruntime import quantization

    images = source.inputs(find_images(calib))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> object:
            return next(images, None)

    quantization.quantize_static(source.path, name, Reader(), **options)
    return [Path(name)]


def baselines(source: FloatModel, calib: Path) -> Iterator[tuple[str, list[Path]]]:
    yield "ONNX Runtime's defaults", stock(source, calib, "stock.onnx")
    rules = {"ActivationSymmetric": True, "QuantizeBias": False}
    fit = {"op_types_to_quantize": ["Conv"], "per_channel": True, "extra_options": rules}
    yield "ONNX Runtime, set up for TensorRT", stock(source, calib, "fit.onnx", **fit)
    for method in CLIPPING_METHODS[1:]:
        limits, _ = measure_limits(source, method, find_images(calib), silent)
        onnx.save(write_qdq(source.layout, source.costs.places, limits), f"{method}.onnx")
        yield f"{method} ranges, weights rounded", [Path(f"{method}.onnx")]


def recipes(source: FloatModel, calib: Path, wanted: argparse.Namespace) -> Iterator[tuple]:
    """Each name, with a graph for each seed."""

    def ours(share: float | None) -> Iterator[Path]:
        for seed in range(wanted.seeds):
            options = {"calib": calib, "min_int8": share, "out": f"{share}-{seed}.onnx"}
            yield trteval.quantize(source.path, precision="int8", seed=seed, **options).path

    yield DEFAULT, ours(None)
    if not wanted.check:
        yield "trteval INT8, --min-int8 1", ours(1)
    yield from ((path.name, [path]) for path in wanted.graphs)
    if wanted.model == "640":
        yield FP16, [trteval.quantize(source.path, precision="fp16", out="fp16.onnx").path]
        yield from () if wanted.check else baselines(source, calib)


def main(wanted: argparse.Namespace) -> int:
    source = FloatModel(load_onnx(MODELS[wanted.model]), None)
    (calib, unseen, labelled), costs, missed = images_for(wanted.model), source.costs, 0

    def outputs(path: Path) -> Iterator[object]:
        session = Session(onnx.load(path), path)
        return (session.run([source.detector.head.output], x)[0] for x in source.inputs(unseen))

    def ap(path: Path) -> float:
        options = {"protocol": ["coco"], "coco_eval": "fast", "plots": False}
        return trteval.evaluate(path, labelled, device="cpu", **options).metrics.coco.ap * 100

    def figures(path: Path) -> tuple[float, ...]:
        kinds = dict(conv_precisions(onnx.load(path)))
        int8 = np.array([kinds[name] == "int8" for name in costs.names])
        layout = (costs.share(int8), costs.borders(int8), costs.border_bytes(int8) / 1e6)
        return *layout, costs.time(int8), exact - ap(path), reference.harm(outputs(path)) * 1000

    exact, reference = ap(source.path), Reference(source.detector.head, outputs(source.path))
    headers = ["Recipe", "In INT8", "Borders", "MB across them", "Estimated time"]
    headers += ["AP lost", "Harm x 1,000"]
    print(f"FP32 has {exact:.2f}.\n\n| {' | '.join(headers)} |\n{'| --- ' * len(headers)}|")
    for name, paths in recipes(source, calib, wanted):
        rows = np.array(list(map(figures, paths)), float)
        share, borders, crossing, time, lost, harm = rows.mean(0)
        spread = f" ({rows[:, 4].min():.2f} to {rows[:, 4].max():.2f})" if len(rows) > 1 else ""
        cells = f"{share:.1%} | {borders:.2g} | {crossing:.1f} | {time:.2f} | {lost:.2f}{spread}"
        print(f"| {name} | {cells} | {harm:.3g} |", flush=True)
        if bounds := BOUNDS.get(name):
            missed += share < bounds[0] or any(np.greater((borders, lost, harm), bounds[1:]))
    return int(wanted.check and missed > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", type=lambda name: Path(name).absolute())
    parser.add_argument("--model", choices=MODELS, default="640")
    parser.add_argument("--seeds", type=int, default=3, help="calibrations to take the mean of")
    parser.add_argument("--check", action="store_true", help="only hold the defaults to BOUNDS")
    logging.disable(logging.WARNING)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main(arguments))
