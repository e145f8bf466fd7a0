"""Whether the check of an engine against its graph passes honest rounding, and catches faults.

No engine runs. Copies of YOLOv5n's graph stand in for engines: some round in other places, as
TensorRT does, and others have one wrong convolution. It exits with 1 if an honest one is accused.
"""

import functools
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import YOLOV5N, data_folder
from onnx import numpy_helper

import trteval
from trteval.boxes import Floats
from trteval.data.images.batches import load_batches
from trteval.data.paths import find_images
from trteval.evaluation.engine_check import IMAGES, compare_outputs, open_graph
from trteval.model.describe import describe_onnx
from trteval.model.edit import copy_of, widen
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.topology import Topology

SETS = 4  # of images, for each honest engine
RANDOM = np.random.default_rng(0)
FAULTS: dict[str, Callable[[Floats], Floats]] = {
    "two channels swapped": lambda w: w[[1, 0, *range(2, len(w))]],
    "the last 8 channels not computed": lambda w: np.concatenate([w[:-8], 0 * w[-8:]]),
    "half the right scale": lambda w: w / 2,
}


def changed(graph: OnnxFile, slot: int, which: Collection[int], change: Callable) -> OnnxFile:
    """With the weights (slot 1) or the biases (slot 2) of these convolutions changed."""
    model = copy_of(graph.proto)
    topology = Topology(model.graph)
    names = {topology.nodes[topology.convolutions[n]].input[slot] for n in which}
    for tensor in model.graph.initializer:
        if names & {tensor.name, tensor.name.removesuffix("/fp16") + "/restored"}:
            array = numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(change(array).astype(array.dtype), tensor.name))
    return replace(graph, proto=model)


def honest(graph: OnnxFile) -> Iterator[tuple[str, OnnxFile]]:
    def jitter(share: float) -> Callable[[Floats], Floats]:
        return lambda array: array * (1 + share * RANDOM.uniform(-1, 1, array.shape))

    if graph.precision == "fp32":
        yield "every weight off by 8 last bits", changed(graph, 1, range(60), jitter(2**-20))
        return
    widen((fused := copy_of(graph.proto)).graph)
    yield "fused, with no rounding between layers", replace(graph, proto=fused)
    slot = 1 if graph.precision == "fp16" else 2
    yield "sums in FP16", changed(graph, slot, range(60), jitter(2**-8))
    if graph.precision == "fp16":
        yield "the decode tail in FP16 too", load_onnx(YOLOV5N.with_name("yolov5n_fp16.onnx"))


def main(int8: Path | None) -> int:
    paths = find_images(data_folder() / "coco400" / "images")[: SETS * IMAGES]
    detector, accused = describe_onnx(load_onnx(YOLOV5N)), 0
    images = [batch.pixels[0] for batch in load_batches(paths, detector.size, 1, 1)]
    calibrated = {"precision": "int8", "calib": data_folder() / "calib", "base": "fp16"}
    files = (
        YOLOV5N,
        trteval.quantize(YOLOV5N, precision="fp16", out="fp16.onnx").path,
        int8 or trteval.quantize(YOLOV5N, **calibrated, out="int8.onnx").path,
    )
    print("| Graph | Engine | Difference | Allowed | Mismatches |\n" + "| --- " * 5 + "|")
    for graph in map(load_onnx, files):
        run = open_graph(graph, detector)
        cached = functools.cache(lambda index, noise, run=run: run(images[index], noise))

        def check(engine: OnnxFile, first: int, graph=graph, cached=cached) -> object:
            indices, run_engine = range(first, first + IMAGES), open_graph(engine, detector)
            actual = [run_engine(images[index], 0) for index in indices]
            return compare_outputs(detector, graph.precision, indices, actual, cached)

        def row(name: str, found: list, graph=graph) -> int:
            spans = (
                f"{min(values):.2g} to {max(values):.2g}"
                for values in ([f.difference for f in found], [f.tolerance for f in found])
            )
            caught = sum(one.status == "mismatch" for one in found)
            cells = [graph.precision.upper(), name, *spans, f"{caught} of {len(found)}"]
            print(f"| {' | '.join(cells)} |", flush=True)
            return caught

        for name, engine in honest(graph):
            accused += row(f"Honest: {name}", [check(engine, n * IMAGES) for n in range(SETS)])
        for name, fault in FAULTS.items():
            faulty = (changed(graph, 1, [n], fault) for n in range(1, 60, 4))
            row(f"Faulty: {name}", [check(engine, 0) for engine in faulty])
    return int(accused > 0)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    given = Path(sys.argv[1]).absolute() if sys.argv[1:] else None  # an INT8 graph, to save time
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main(given))
