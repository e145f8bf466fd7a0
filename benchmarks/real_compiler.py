"""What holds of the engine path when a real compiler, OpenVINO, stands in for TensorRT's.

python benchmarks/real_compiler.py FOLDER [simulation] [repair] [optimize]

It exits with 1 if a part misses its target.
"""

import json
import shlex
import sys
import time
from pathlib import Path

import numpy as np
import rig

import trteval
from tests.emulator.openvino_engine import OpenVinoEngine
from tests.support.commands import cli
from trteval.estimates import interval
from trteval.evaluation import of_model
from trteval.model.describe import describe_onnx
from trteval.model.onnx_file import load_onnx

QUICK = {"coco_eval": "fast", "nms_device": "cpu"}
VIEWS = 8  # two roundings of one graph differ by chance, by 0.3 points in two views
FIRST_WRONG = "/model.4/cv3/conv/Conv"


def simulation():
    """Whether the compiled INT8 has the simulated AP, and what checking its engine costs."""
    rig.use("openvino-uint8")
    check, spent, met = of_model.check_engine, [], True

    def timed(*arguments):
        start, found = time.perf_counter(), check(*arguments)
        spent.append(time.perf_counter() - start)
        return found

    of_model.check_engine = timed
    for name in rig.MODELS:
        _, int8, _, data = rig.files_of(name)
        options = {"protocol": "coco", "plots": False, "views": VIEWS, "overwrite": True, **QUICK}
        simulated = trteval.evaluate(int8, data, device="cpu", out="simulated", **options)
        compiled = trteval.evaluate(int8, data, backend="tensorrt", out="compiled", **options)
        change, record = trteval.compare(simulated, compiled).delta.ap, compiled.record
        one_view = (record.timings.phases_s["detect"] - spent[-1]) / VIEWS
        print(
            f"{name}: compiled less simulated AP {interval(change)}. {record.engine_check.detail} "
            f"That took {spent[-1] / one_view:.1%} of the time of its {record.images} images."
        )
        met &= abs(change.value) <= 0.002 and record.engine_check.status == "match"
    return met


def repair():
    """Whether `accept` fails the miscompiled INT8, names its layer, and passes the repaired one."""
    rig.use("openvino")
    model, int8, calib, data = rig.files_of("yolov5n")
    options = {"max_drop": 1, "frames": 20, "overwrite": True, **QUICK}
    [wrong] = trteval.accept(model, data, candidate=int8, out="wrong", **options).candidates
    found = wrong.explanation
    print(f"{wrong.verdict}: {found.departure.detail} That took {found.departure.builds} builds.")
    _, *command = shlex.split(found.next_command.replace("IMAGES", str(calib)))
    cli(*command, "--overwrite")
    [repaired] = trteval.accept(
        model, data, candidate=command[-1], out="repaired", **options
    ).candidates
    print(f"{repaired.verdict}: {repaired.int8.share:.0%} in INT8, {interval(repaired.delta.ap)}")
    return (wrong.verdict, found.first_layer, repaired.verdict) == ("fail", FIRST_WRONG, "pass")


def optimize():
    """Whether `accept --optimize` drops what is miscompiled, and takes about the fastest recipe."""
    met = True
    model, _, calib, data = rig.files_of("yolov5n")
    for compiler in ("openvino", "openvino-uint8"):
        rig.use(compiler)
        options = {"calib": calib, "max_drop": 2, "frames": 20, "subset": 200, **QUICK}
        test = trteval.accept(model, data, optimize=True, out=compiler, overwrite=True, **options)
        ladder, times = test.ladder, own_times(compiler)
        print(f"{compiler}: {test.verdict}. {ladder.outcome}")
        for rung in ladder.rungs:
            ms = times[frozenset(rung.float_layers)]
            print(f"  {rung.name}: {rung.status}, {ms:.1f} ms. {rung.error or ''}")
        sound = {
            one.name: times[frozenset(one.float_layers)] for one in ladder.rungs if not one.error
        }
        dropped = any("does not match" in (one.error or "") for one in ladder.rungs)
        met &= ladder.corrected and dropped == (compiler == "openvino") and test.verdict == "pass"
        met &= not ladder.chosen or sound[ladder.chosen.name] <= 1.05 * min(sound.values())
    return met


def own_times(compiler):
    """Time each INT8 graph that has an engine apart from trteval, by its float layers."""
    runs = {}
    for manifest in Path("engines").glob("*-int8-*.engine.json"):
        graph = load_onnx(Path(json.loads(manifest.read_text())["model"]))
        detector, engine = describe_onnx(graph), OpenVinoEngine(graph.proto, "uint8" in compiler)
        floats = frozenset(one.name for one in graph.provenance.int8.float_layers)
        runs[floats] = engine, {detector.input: np.full(detector.input_shape, 0.5, "f4")}, []
    for _ in range(100):
        for engine, inputs, times in runs.values():
            start = time.perf_counter()
            engine.run([], inputs)
            times.append(time.perf_counter() - start)
    return {floats: 1000 * np.median(times) for floats, (*_, times) in runs.items()}


if __name__ == "__main__":
    rig.enter(sys.argv[1])
    parts = [globals()[name] for name in sys.argv[2:]] or [simulation, repair, optimize]
    sys.exit(sum(not part() for part in parts) > 0)
