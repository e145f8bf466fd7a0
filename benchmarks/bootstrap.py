"""1,000 paired resamples of 5,000 images against hotcoco, and `compare` against `score`."""

import contextlib
import io
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import hotcoco
import numpy as np
from common import data_folder, measure, repeated, yolov5n_run

import trteval
from trteval.data.coco.annotations import write_coco
from trteval.data.predictions.writing import write_results
from trteval.metrics.matching import SIZES, match
from trteval.metrics.weighted import weighted_ap
from trteval.settings.verdict import Resampling
from trteval.verdict.bootstrap import draw_weights

IMAGES, RESAMPLES, THEIR_RESAMPLES, ROUNDS = 5000, 1000, 40, 3

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    dataset, results = repeated(yolov5n_run(data_folder() / "coco400", folder, conf=1e-5), IMAGES)
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(results))
    pair = [results, replace(results, score=np.minimum(results.score * noise, 1).round(7))]
    write_coco(dataset, truth := folder / "truth.json")
    files = [folder / f"{side}.json" for side in "ab"]
    for rows, file in zip(pair, files, strict=True):
        write_results(rows, dataset, file)
        trteval.score(file, truth, protocol=["yolov5"], plots=False, out=file.with_suffix(""))
    print(f"{IMAGES:,} images, {len(results) / IMAGES:.0f} detections each")

    matches = [match(dataset, rows) for rows in pair]
    ours = {}
    for size in SIZES:
        start = time.perf_counter()
        weights = draw_weights(Resampling(resamples=RESAMPLES), np.arange(IMAGES))
        for one in matches:
            weighted_ap(one, weights, size)
        ours[size] = time.perf_counter() - start

    with contextlib.redirect_stdout(io.StringIO()):
        labels = hotcoco.COCO(str(truth))
        sides = [hotcoco.COCOeval(labels, labels.loadRes(str(file)), "bbox") for file in files]
        for side in sides:
            side.evaluate()
        times = []
        for resamples in (0, THEIR_RESAMPLES):  # its point estimate is no part of the resampling
            start = time.perf_counter()
            hotcoco.compare(*sides, n_bootstrap=resamples)
            times.append(time.perf_counter() - start)
    theirs = (times[1] - times[0]) * RESAMPLES / THEIR_RESAMPLES
    print(f"hotcoco: {theirs:.0f} s, from {THEIR_RESAMPLES} resamples")
    for title, seconds in (("AP, by class too", ours["all"]), ("with sizes", sum(ours.values()))):
        print(f"trteval, {title}: {seconds:.1f} s, {seconds / theirs:.3f} of hotcoco's time")
    score = ("score", files[0], "--data", truth, "--coco-eval=fast", "--no-plots")
    commands = score, ("compare", folder / "a", folder / "b")
    rounds = [[measure("-m", "trteval", *one) for one in commands] for _ in range(ROUNDS)]
    (scoring, _), (seconds, megabytes) = np.median(rounds, 0)
    print(f"score of one: {scoring:.1f} s")
    print(f"compare: {seconds:.1f} s, {seconds / scoring:.2f} times; peak {megabytes:.0f} MB")
