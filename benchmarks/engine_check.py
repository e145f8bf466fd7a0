"""Whether the check of an engine against its graph passes honest rounding, and catches faults.

No TensorRT engine runs. Copies of YOLOv5n's graph stand in for engines: some round in other places,
and others have one wrong convolution. OpenVINO compiles an honest one too (pip install openvino).
It exits with 1 if an honest one is accused. Given INT8 graphs, of any model, it tries only those.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import YOLOV5N, data_folder
from onnx import numpy_helper

import trteval
from trteval.boxes import Floats, Pixels
from trteval.data.paths import find_images
from trteval.evaluation.engine_check import IMAGES
from trteval.evaluation.tolerance import compare_outputs, open_graph
from trteval.model.describe import describe_onnx
from trteval.model.detector import Detector
from trteval.model.edit import copy_of, widen
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.topology import Topology
from trteval.system.grouping import spread

sys.path.append(str(Path(__file__).absolute().parents[1]))
from tests.emulator.openvino_engine import OpenVinoEngine

SETS = 4  # of images, for each honest engine
RANDOM = np.random.default_rng(100)  # not a seed of the check's own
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


def layers(graph: OnnxFile) -> range:
    return range(len(Topology(graph.proto.graph).convolutions))


def compiled(graph: OnnxFile, detector: Detector) -> Callable:
    engine, names = OpenVinoEngine(graph.proto, unsigned=True), [x.name for x in detector.outputs]

    def run(pixels: Pixels, _: float) -> object:
        arrays = engine.run(names, {detector.input: detector.network_input(pixels[None])})
        return next(iter(layout_of(detector).decode(arrays, 1)))

    return run


def honest(graph: OnnxFile) -> Iterator[tuple[str, OnnxFile]]:
    def jitter(share: float) -> Callable[[Floats], Floats]:
        return lambda array: array * (1 + share * RANDOM.uniform(-1, 1, array.shape))

    if graph.precision == "fp32":
        yield "every weight off by 8 last bits", changed(graph, 1, layers(graph), jitter(2**-20))
        return
    widen((fused := copy_of(graph.proto)).graph)
    yield "fused, with no rounding between layers", replace(graph, proto=fused)
    slot = 1 if graph.precision == "fp16" else 2
    yield "sums in FP16", changed(graph, slot, layers(graph), jitter(2**-8))
    if graph.precision == "fp16":
        yield "the decode tail in FP16 too", load_onnx(YOLOV5N.with_name("yolov5n_fp16.onnx"))


def yolov5n_graphs() -> Iterator[Path]:
    yield YOLOV5N
    yield trteval.quantize(YOLOV5N, precision="fp16", out="fp16.onnx").path
    calibrated = {"precision": "int8", "calib": data_folder() / "calib", "base": "fp16"}
    yield trteval.quantize(YOLOV5N, **calibrated, out="int8.onnx").path


def main(files: Iterable[Path]) -> int:
    paths, accused = find_images(data_folder() / "coco400" / "images")[: SETS * IMAGES], 0
    print("| Graph | Engine | Difference | Allowed | Mismatches |\n" + "| --- " * 5 + "|")
    for graph in map(load_onnx, files):
        detector = describe_onnx(graph)
        images = [batch[0] for batch in detector.letterboxed(paths, exif=True)]

        def check(engine, first, graph=graph, detector=detector, images=images) -> object:
            pixels, own = images[first : first + IMAGES], open_graph(graph, detector)
            actual = [engine(image, 0) for image in pixels]
            return compare_outputs(detector, graph.precision, pixels, actual, own, graph)

        def row(name: str, found: list, graph=graph) -> int:
            spans = (
                f"{min(values):.2g} to {max(values):.2g}"
                for values in ([f.difference for f in found], [f.tolerance for f in found])
            )
            caught = sum(one.status == "mismatch" for one in found)
            cells = [graph.precision.upper(), name, *spans, f"{caught} of {len(found)}"]
            print(f"| {' | '.join(cells)} |", flush=True)
            return caught

        engines = {name: open_graph(one, detector) for name, one in honest(graph)}
        for name, engine in (engines | {"OpenVINO": compiled(graph, detector)}).items():
            accused += row(f"Honest: {name}", [check(engine, n * IMAGES) for n in range(SETS)])
        for name, fault in FAULTS.items():
            faulty = (changed(graph, 1, [n], fault) for n in spread(layers(graph)[1:-2], 15))
            row(f"Faulty: {name}", [check(open_graph(one, detector), 0) for one in faulty])
    return int(accused > 0)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    given = [Path(name).absolute() for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main(given or yolov5n_graphs()))
