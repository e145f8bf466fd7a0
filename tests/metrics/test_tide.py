import gzip
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.datasets import write
from tests.support.runs import random_case, read_results
from trteval.data.load import load_dataset
from trteval.metrics.tide import error_costs


@pytest.fixture
def tidecv(monkeypatch):
    """It is installed without its dependencies, which it needs only to plot and to download."""
    for name in ("appdirs", "pandas", "seaborn"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(user_data_dir=None))
    return pytest.importorskip("tidecv", reason="needs pip install --no-deps tidecv")


def assert_equal_to_tidecv(tidecv, dataset, results):
    truth, found = tidecv.Data("truth"), tidecv.Data("found")
    for n, sample in enumerate(dataset.samples):
        truth.add_image(n, sample.file)
        labels = sample.labels
        for box, kind, crowd in zip(
            labels.xywh.tolist(), labels.class_id.tolist(), labels.crowd, strict=True
        ):
            (truth.add_ignore_region if crowd else truth.add_ground_truth)(n, kind, box)
    columns = (results.image, results.class_id, results.score, results.xywh)
    for row in zip(*(column.tolist() for column in columns), strict=True):
        found.add_detection(*row)
    theirs = tidecv.TIDERun(truth, found, 0.5, 0.1, "bbox", 100).fix_main_errors()
    ours = [cost * 100 for cost in error_costs(dataset, results).values()]
    assert ours == pytest.approx(list(theirs.values()), abs=0.1) and sum(ours) > 5


@pytest.mark.parametrize("fault", ["none", "moved", "cut"])
def test_real_detections(tidecv, real, fault):
    dataset = load_dataset(real / "coco112" / "annotations" / "instances_val2017.json")
    packed = (real / "reference" / "coco112_fp32" / "predictions.json.gz").read_bytes()
    rows = read_results(write("found.json", gzip.decompress(packed)), dataset.source)
    faulty = {"moved": replace(rows, xywh=rows.xywh * 1.04), "cut": rows[rows.score > 0.4]}
    assert_equal_to_tidecv(tidecv, dataset, faulty.get(fault, rows))


@pytest.mark.parametrize("seed", range(4))
def test_crowded_cases(tidecv, seed):
    """Off the grid, since the two break ties of IoU differently."""
    dataset, rows = random_case(seed, images=30, detections=130)
    for number, sample in enumerate(dataset.samples):
        sample.labels.xywh[:] += np.random.default_rng(number).random(sample.labels.xywh.shape)
    assert_equal_to_tidecv(tidecv, dataset, rows)
