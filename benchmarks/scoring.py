"""The whole `score` process against ultrafast-pycocotools on the same files, at two sizes.

It needs `pip install ultrafast-pycocotools`.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from common import all_labelled, measure, repeated, yolov5n_run

from trteval.data.coco.annotations import write_coco
from trteval.data.predictions.writing import write_results

ROUNDS = 3
THEIRS = """
import sys
from ultrafast_pycocotools import COCO, COCOeval
truth = COCO(sys.argv[2])
evaluation = COCOeval(truth, truth.loadRes(sys.argv[1]), "bbox")
evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    run = yolov5n_run(all_labelled(folder), folder, conf=1e-6)
    found, truth = folder / "found.json", folder / "truth.json"
    for images in map(int, sys.argv[1:] or (5000, 50_000)):
        dataset, results = repeated(run, images)
        write_coco(dataset, truth)
        write_results(results, dataset, found)
        arrays = (results.image, results.class_id, results.xywh, results.score)
        arrays_mb = sum(array.nbytes for array in arrays) / 1e6
        each = len(results) / images
        print(f"{images:,} images of {each:.0f} detections, {arrays_mb:,.0f} MB as arrays")
        del dataset, results, arrays
        ours = ("-m", "trteval", "score", found, "--data", truth, "--coco-eval=fast", "--no-plots")
        rounds = [(*measure("-c", THEIRS, found, truth), *measure(*ours)) for _ in range(ROUNDS)]
        bare, bare_mb, seconds, megabytes = map(statistics.median, zip(*rounds, strict=True))
        print(f"  ultrafast-pycocotools: {bare:.2f} s, {bare_mb:,.0f} MB")
        print(
            f"  trteval: {seconds:.2f} s, {megabytes:,.0f} MB; {seconds / bare:.2f} times as long"
        )
