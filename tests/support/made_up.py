"""Runs with made-up models, boards and timings, for reports of many runs."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np

import trteval
from tests.support.runs import random_case, scored
from trteval.data.images.letterbox import Size
from trteval.run.bench import Board, Latency, Sensors, add_bench, load_benches
from trteval.run.record import Conversion
from trteval.system.files import sha256_of
from trteval.system.json_files import to_json

SAMPLES = Path(__file__).parents[1] / "samples"


def made_up(folder, name, side, precision, board, ms, skill=1.0, batch=1, seed=0, throttling=()):
    """`skill` is the share of the detections that it keeps."""
    dataset, results = random_case(seed, images=40)
    kept = np.random.default_rng(1).random(len(results)) < skill
    run = trteval.load_run(
        scored(folder, dataset, results[np.flatnonzero(kept)], protocol=["yolov5"])
    )
    [bench] = load_benches(trteval.load_run(SAMPLES / "run-v1"))
    source = sha256_of(name.encode())
    own = source if precision == "fp32" else sha256_of(f"{name}{precision}".encode())
    changes = {"path": f"{name}.onnx", "precision": precision, "size": Size(side, side)}
    model = replace(bench.model, sha256=own, batch=batch, **changes)
    conversion = None if precision == "fp32" else Conversion(source, 0, 0, 0, 0)
    backend = replace(bench.backend, name="tensorrt", version="10.3", device="cuda:0")
    record = replace(run.record, model=model, backend=backend, conversion=conversion)
    (run.folder / "run.json").write_bytes(to_json(replace(record, model_bytes=int(ms * 1e6))))
    shares = {"letterbox": 0.2, "inference": 0.7, "nms": 0.06, "unexplained": 0.04}
    timing = replace(
        bench,
        model=model,
        backend=backend,
        board=board,
        frames=200,
        latency_ms=Latency(ms, ms * 1.05, ms * 1.1, ms * 1.3, ms),
        stages_ms={stage: ms * share for stage, share in shares.items()},
        throughput=1000 / ms,
        by_batch=[replace(bench.by_batch[0], batch=batch)],
        sensors=Sensors(throttling=list(throttling)),
    )
    add_bench(trteval.load_run(run.folder), timing)
    return run.folder


def thirty_six():
    models = {"yolov5n": (1, 0.55), "yolov5s": (2.3, 0.75), "yolov5m": (5, 0.95)}
    sides = {416: (1, -0.12), 640: (2, 0)}
    precisions = {"fp32": (2, 0), "fp16": (1, 0), "int8": (0.8, -0.03)}
    devices = {"Orin Nano": (4, 0), "RTX 4060": (0.8, 0)}
    folders = []
    for choice in itertools.product(*(d.items() for d in (models, sides, precisions, devices))):
        (name, side, precision, device), effects = zip(*choice, strict=True)
        ms, skill = np.prod([one[0] for one in effects]), sum(one[1] for one in effects)
        board = Board(device, f"{device}-host")
        folders.append(made_up(f"r{len(folders)}", name, side, precision, board, float(ms), skill))
    return folders


def twenty_boards():
    """rack-03 is slow, rack-07 is in another mode, and rack-11 loses detections."""
    folders = []
    for n in range(20):
        board = Board("Orin Nano", f"rack-{n:02}", f"14{n}", "6.2", "7W" if n == 7 else "15W")
        ms, skill = (15 if n == 3 else 10) + n % 4 / 10, 0.6 if n == 11 else 1
        folders.append(made_up(f"b{n}", "yolov5s", 640, "fp16", board, ms, skill))
    return [made_up("desk", "yolov5s", 640, "fp32", Board("RTX 4060", "desk"), 4.0), *folders]
