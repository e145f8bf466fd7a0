"""What each way to FP16 and INT8 costs YOLOv5n, with ONNX Runtime's quantiser as the baseline.

With --check, only the two defaults are made, and it exits with 1 if one misses its target.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from common import YOLOV5N, all_labelled, data_folder

import trteval
from trteval.data.paths import find_images
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import load_onnx
from trteval.model.ort_library import import_onnxruntime
from trteval.model.session import Session
from trteval.quantization.float_model import FloatModel
from trteval.quantization.harm import Reference
from trteval.quantization.int8 import write_qdq
from trteval.settings.conversion import CLIPPING_METHODS

DATA = data_folder()
CALIB = DATA / "calib"
TARGETS = {"trteval FP16": (0, 0.1), "trteval INT8, the default": (0.85, 0.4)}  # share, points


def stock(source: FloatModel, name: str, **options: object) -> str:
    import_onnxruntime()
    from onnxruntime import quantization

    images = source.inputs(find_images(CALIB))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> object:
            return next(images, None)

    quantization.quantize_static(YOLOV5N, name, Reader(), **options)
    return name


def recipes(source: FloatModel, everything: bool) -> Iterator[tuple[str, object]]:
    def ours(share: float | None) -> object:
        options = {"calib": CALIB, "min_int8": share, "out": f"{share}.onnx"}
        return trteval.quantize(YOLOV5N, precision="int8", **options).path

    yield "trteval FP16", trteval.quantize(YOLOV5N, precision="fp16", out="fp16.onnx").path
    if everything:
        yield "ONNX Runtime's defaults", stock(source, "stock.onnx")
        rules = {"ActivationSymmetric": True, "QuantizeBias": False}
        fit = {"op_types_to_quantize": ["Conv"], "per_channel": True, "extra_options": rules}
        yield "ONNX Runtime, set up for TensorRT", stock(source, "fit.onnx", **fit)
        every = [conv.at for conv in source.layout.convs]
        for method in CLIPPING_METHODS:
            limits = trteval.calibrate(YOLOV5N, CALIB, method=method).ranges.limits
            onnx.save(write_qdq(source.layout, every, limits), f"{method}.onnx")
            yield f"{method} ranges, weights rounded", f"{method}.onnx"
        for share in (1, 0.9):
            yield f"trteval INT8, --min-int8 {share}", ours(share)
    yield "trteval INT8, the default", ours(None)


def main(check: bool) -> int:
    source, data = FloatModel(load_onnx(YOLOV5N), None), all_labelled(Path.cwd())
    unseen = find_images(DATA / "coco400" / "images")

    def outputs(path: object) -> Iterator[object]:
        session = Session(onnx.load(path), YOLOV5N)
        return (session.run([source.detector.head.output], x)[0] for x in source.inputs(unseen))

    def ap(path: object) -> float:
        run = trteval.evaluate(path, data, device="cpu", protocols=["coco"], plots=False)
        return run.metrics.coco.ap * 100

    exact, reference, missed = ap(YOLOV5N), Reference(source.detector.head, outputs(YOLOV5N)), 0
    print(f"FP32 has {exact:.2f}.\n\n| Recipe | In INT8 | AP lost | Harm x 1,000 |")
    print("| --- | --- | --- | --- |")
    for name, path in recipes(source, not check):
        kinds = dict(conv_precisions(onnx.load(path)))
        int8 = [conv.at for conv in source.layout.convs if kinds[conv.name] == "int8"]
        share, lost = source.layout.share(int8), exact - ap(path)
        harm = reference.harm(outputs(path)) * 1000
        print(f"| {name} | {share:.1%} | {lost:.2f} | {harm:.3g} |", flush=True)
        if name in TARGETS:
            missed += share < TARGETS[name][0] or lost > TARGETS[name][1]
    return int(check and missed > 0)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main("--check" in sys.argv))
