"""How often `explain` names an injected fault first, and how often it accuses an honest export.

python benchmarks/causes.py FOLDER

The faults go into the detections of YOLOv5n's FP32, FP16 and two INT8s on coco400, or into their
inputs. The honest cases are those three conversions, on sets of 400, 100 and 30 of the images.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from common import data_folder
from onnx import compose, parser
from view_runs import FP32, enter_folder, model

import trteval
from trteval.boxes import xyxy_to_xywh
from trteval.causes.case import Case
from trteval.causes.search import find_causes
from trteval.data.images.letterbox import Size
from trteval.metrics.weighted import coco_ap
from trteval.progress import silent
from trteval.run.folder import load_data

DATA, CANVAS = data_folder() / "coco400", Size(416, 416)
random = np.random.default_rng(0)


def run(name, path, **options):
    if not Path(name).exists():
        trteval.evaluate(path, DATA, out=name, plots=False, protocol=["yolov5"], **options)
    return trteval.load_run(name)


def box_faults(box, size):
    pad, centre = (size.max(1, keepdims=True) - size) / 2, np.tile(box[:, :2] + box[:, 2:], 2) / 2
    for pixels in (1, 2, 4, -8, 30):
        yield "offset", box + pixels
        yield "offset", box + np.array([0, pixels] * 2)
    for factor in (1.005, 0.99, 1.03, 0.8):
        yield "scale", box * factor
        yield "stretch", box * np.array([1, factor] * 2)
    for factor in (1.05, 0.9, 1.3):
        yield "scale", centre + (box - centre) * factor
    for times in (-1, 1, -0.5, 0.05):
        yield "padding", box + times * pad
    yield "padding", box + pad - pad[:, ::-1]
    yield "stretch", (box + pad) * size / (size + 2 * pad)
    yield "stretch", box * (size + 2 * pad) / size - pad


def faults(rows, sizes):
    size, kind, score = np.tile(sizes[rows.image], 2), rows.class_id, rows.score
    for name, box in box_faults(rows.xyxy, size):
        yield name, replace(rows, xywh=xyxy_to_xywh(box.clip(0, size)))
    yield "class-order", replace(rows, class_id=(kind + 1) % 80)
    for classes in (2, 4, 10, 80):
        table, chosen = np.arange(80, dtype="i4"), random.choice(80, classes, replace=False)
        table[chosen] = np.roll(chosen, 1)
        yield "class-order", replace(rows, class_id=table[kind])
    for changed in (score**2, score**0.5, score * 0.8, 1 / (1 + np.exp(-score))):
        yield "score-shift", replace(rows, score=changed)
    for conf in (0.05, 0.1, 0.25, 0.5):
        yield "threshold", rows[score > conf]
    for most in (5, 20):
        yield "threshold", rows.best_of_each_image(most)
    for share in (0.1, 0.3, 1):
        copies = rows[random.random(len(rows)) < share]
        moved = copies.xywh + random.normal(0, 0.01, copies.xywh.shape) * np.tile(
            copies.xywh[:, 2:], 2
        )
        yield "duplicates", rows.merged_with(replace(copies, xywh=moved, score=copies.score * 0.95))
    for share in (0.03, 0.1, 0.5):
        yield "missing-images", rows[(random.random(len(sizes)) > share)[rows.image]]


def with_input(name, gain, offset):
    """A copy of the model that normalises its input once more."""
    graph = model(name).proto
    before = parser.parse_model(
        f'<ir_version: {graph.ir_version}, opset_import: ["" : {graph.opset_import[0].version}]>'
        f"g (float[n, 3, 416, 416] x) => (float[n, 3, 416, 416] y) <float[3, 1, 1] gain = "
        f"{{{gain}}}, float[3, 1, 1] offset = {{{offset}}}>"
        f"{{ z = Mul(x, gain) y = Add(z, offset) }}"
    )
    onnx.save(compose.merge_models(before, graph, [("y", graph.graph.input[0].name)]), "in.onnx")
    return "in.onnx"


def input_faults(name):
    path, plain = model(name).path, {"channels": "rgb", "input_max": 1}
    yield "channel-order", run(f"{name}-bgr", path, channels="bgr")
    yield "normalisation", run(f"{name}-255", path, input_max=255)
    for number, how in enumerate(
        [("2, 2, 2", "-1, -1, -1"), ("4.37, 4.46, 4.44", "-2.12, -2.04, -1.8")]
    ):
        yield "normalisation", run(f"{name}-input{number}", with_input(name, *how), **plain)
    yield "resize", run(f"{name}-stretch", path, resize="stretch")


def note(expected, cost, causes):
    first = causes[0].name if causes else None
    group = "costly" if cost >= 0.01 else "cheap"
    tally[group, expected, first == expected] += 1
    tally["further"] += any(one.name not in (expected, "score-shift") for one in causes)
    if first != expected or {one.name for one in causes[1:]} - {"score-shift"}:
        print(
            f"{name}: {expected} costs {cost * 100:.1f}; named {[one.name for one in causes]}",
            flush=True,
        )


enter_folder()
runs = {name: run(name, model(name).path) for name in ("fp32", "fp16", "good", "poor")}
reference, tally = load_data(runs["fp32"]), Counter()
whole = Case(reference.dataset, reference.results, reference.results, CANVAS, 0.65)
for name in runs:
    honest = load_data(runs[name]).results
    own = coco_ap(whole.dataset, honest)
    for expected, rows in faults(honest, whole.sizes):
        causes = find_causes(replace(whole, candidate=rows), silent)
        note(expected, own - coco_ap(whole.dataset, rows), causes)
    for expected, faulty in input_faults(name) if name in ("fp32", "good") else ():
        causes = trteval.explain(runs["fp32"], faulty, model=FP32, confidence=0).causes
        note(expected, own - coco_ap(whole.dataset, load_data(faulty).results), causes)
    if name == "fp32":
        continue
    found = [trteval.explain(runs["fp32"], runs[name], model=FP32, confidence=0).causes]
    for count in (100, 30) * 15:
        images = np.sort(random.choice(400, count, replace=False))
        parts = (one.of_images(images) for one in (whole.dataset, whole.reference, honest))
        found.append(find_causes(Case(*parts, CANVAS, 0.65), silent))
    named = Counter(one.name for causes in found for one in causes)
    print(
        f"{name}, honest: {sum(map(bool, found))} of {len(found)} get a cause {dict(named)}",
        flush=True,
    )

for group in ("costly", "cheap"):
    counts = {key[1:]: n for key, n in tally.items() if key[0] == group}
    right = sum(n for (_, is_right), n in counts.items() if is_right)
    print(f"{group} faults: the right cause is first for {right} of {sum(counts.values())}")
print(f"A cause that was not injected, other than a score shift, is listed for {tally['further']}.")
