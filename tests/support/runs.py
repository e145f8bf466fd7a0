"""Seeded datasets and results, and runs scored from them. No image exists."""

from pathlib import Path

import numpy as np

import trteval
from tests.support.datasets import write
from trteval.data.coco.annotations import write_coco
from trteval.data.dataset import Category, Dataset, Labels, Sample
from trteval.data.images.letterbox import Size
from trteval.data.predictions.load import load_predictions
from trteval.data.predictions.results import CocoResults
from trteval.data.predictions.writing import write_results
from trteval.settings.data import DataSettings, PredictionSettings


def random_case(seed, images=12, classes=3, ties=False, detections=40):
    """Boxes on a coarse grid, so that equal IoUs, and IoUs on a threshold, are common."""
    random, samples, rows = np.random.default_rng(seed), [], []
    for index in range(images):
        count = random.integers(0, 9)
        xywh = random.integers([0, 0, 1, 1], [5, 5, 9, 9], (count, 4)) * 16.0
        class_id, crowd = random.integers(classes, size=count), random.random(count) < 0.15
        area = xywh[:, 2] * xywh[:, 3] * random.choice([1, 0.6], count)
        labels = Labels(xywh, class_id.astype("i4"), area, crowd, np.zeros(count, bool))
        samples.append(Sample(index + 1, f"video{index // 3}/{index}.jpg", Size(640, 640), labels))
        for _ in range(random.integers(detections)):
            box, kind = random.integers(1, 9, 4) * 16.0, random.integers(classes)
            if count and random.random() < 0.7:
                near = random.integers(count)
                box, kind = xywh[near] + random.integers(0, 3, 4) * 4, class_id[near]
            rows.append((index, kind, *box, round(random.random(), 1) if ties else random.random()))
    return _case([f"class{n}" for n in range(classes)], samples, rows)


def counted_case(classes):
    """Each class gives the scores of its labels' detections, 0 for a miss, and of its false ones.

    The nth of each list is on the nth image.
    """
    samples, rows = [], []
    for index in range(max(len(scores) for both in classes.values() for scores in both)):
        kinds = [kind for kind, (true, _) in enumerate(classes.values()) if index < len(true)]
        xywh = np.array([[20.0 * kind, 0, 16, 40] for kind in kinds]).reshape(-1, 4)
        labels = Labels.plain(xywh, np.array(kinds, "i4"))
        samples.append(Sample(index + 1, f"{index}.jpg", Size(640, 640), labels))
        for kind, both in enumerate(classes.values()):
            for top, scores in zip((0, 300), both, strict=True):
                found = filter(None, scores[index : index + 1])
                rows += [(index, kind, 20 * kind, top, 16, 40, score) for score in found]
    return _case(list(classes), samples, rows)


def _case(names, samples, rows):
    table = np.array(rows, float).reshape(-1, 7)
    results = CocoResults(*table[:, :2].T.astype("i4"), table[:, 2:6], table[:, 6])
    categories = [Category(n, name) for n, name in enumerate(names, 1)]
    return Dataset(Path("truth.json"), "coco", categories, samples), results


def read_results(path, data):
    settings = DataSettings(need_images=False), PredictionSettings()
    return load_predictions(Path(path), Path(data), *settings)[1].results


def scored(out, dataset, results, **options):
    write_coco(dataset, write(f"{out}-in/truth.json", ""))
    write_results(results, dataset, Path(f"{out}-in/found.json"))
    arguments = (f"{out}-in/found.json", f"{out}-in/truth.json")
    return trteval.score(*arguments, out=out, plots=False, **options).folder


def scattered_case(images, objects, classes, seed=0):
    """Each label is found exactly, with a score over 0.4. As many false ones score 0.13 to 0.2."""
    random, samples, rows = np.random.default_rng(seed), [], []
    for index in range(images):
        cells = random.permutation(2500)[: 2 * objects]
        xywh = np.column_stack([cells % 50, cells // 50, *[np.full(len(cells), 0.8)] * 2]) * 40
        kinds = random.integers(classes, size=len(cells))
        scores = np.append(random.uniform(0.4, 1, objects), random.uniform(0.13, 0.2, objects))
        labels = Labels.plain(xywh[:objects], kinds[:objects].astype("i4"))
        samples.append(Sample(index + 1, f"{index}.jpg", Size(2000, 2000), labels))
        rows += np.column_stack([np.full(len(cells), index), kinds, xywh, scores.round(4)]).tolist()
    return _case([f"class{n}" for n in range(classes)], samples, rows)
