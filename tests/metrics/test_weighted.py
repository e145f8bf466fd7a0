import gzip
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.datasets import write
from tests.support.runs import random_case, read_results, scored
from trteval.data.load import load_dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.coco.reference import PycocotoolsScorer
from trteval.metrics.deployed import tally
from trteval.metrics.matching import SIZES, match, pooled
from trteval.metrics.weighted import class_mean, weighted_ap
from trteval.system import grouping


def duplicated(dataset, results, weights):
    """Copies take consecutive ids, in the original order."""
    drawn = np.repeat(np.arange(len(weights)), weights)
    samples = [replace(dataset.samples[old], id=new) for new, old in enumerate(drawn)]
    rows = [np.flatnonzero(results.image == old) for old in drawn]
    image = np.repeat(np.arange(len(drawn)), list(map(len, rows)))
    return replace(dataset, samples=samples), replace(results[np.concatenate(rows)], image=image)


def assert_equal_to_pycocotools(dataset, results, weights, tolerance):
    matches = match(dataset, results)
    ours = {size: weighted_ap(matches, weights, size) for size in SIZES}
    for row, drawn in enumerate(weights):
        copies, found = duplicated(dataset, results, drawn)
        with closing(PycocotoolsScorer(copies)) as reference:
            theirs = reference.finish(found)
        expected = [theirs.ap, theirs.ap_small, theirs.ap_medium, theirs.ap_large]
        expected += [one.ap for one in theirs.per_class]
        actual = [class_mean(ap[row]) for ap in ours.values()]
        actual += [ap for ap in ours["all"][row] if np.isfinite(ap)]
        np.testing.assert_allclose(actual, np.array(expected, float), atol=tolerance, rtol=0)


@pytest.mark.parametrize("seed", range(12))
def test_weights_equal_really_duplicated_images(seed):
    weights = np.random.default_rng(seed).multinomial(12, [1 / 12] * 12, 3).astype("u1")
    assert_equal_to_pycocotools(*random_case(seed), weights, 1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_ties_and_the_cap_are_as_in_pycocotools(seed, monkeypatch):
    monkeypatch.setattr(grouping, "_PAIRS_AT_ONCE", 50)
    case = random_case(seed, images=5, classes=1, ties=True, detections=250)
    assert_equal_to_pycocotools(*case, np.ones((1, 5), "u1"), 1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_each_detection_takes_the_label_that_pycocotools_gives_it(seed):
    dataset, results = random_case(seed, ties=True)
    scored("run", dataset, results)
    truth = COCO("run-in/truth.json")
    theirs = COCOeval(truth, truth.loadRes("run-in/found.json"), "bbox")
    theirs.evaluate()
    expected = np.full((len(results), len(SIZES), 10), -1)
    for entry in filter(None, theirs.evalImgs):
        size = theirs.params.areaRng.index(entry["aRng"])
        expected[np.array(entry["dtIds"], int) - 1, size] = entry["dtMatches"].T - 1
    matches, actual = match(dataset, results), np.full_like(expected, -1)
    actual[matches.row[matches.events]] = matches.label
    assert (expected >= 0).any() and np.array_equal(actual, expected)


@pytest.mark.parametrize("seed", range(4))
def test_pooled_views_equal_a_set_that_has_each_view_as_an_image(seed):
    dataset, results = random_case(seed)
    random, views = np.random.default_rng(seed), []
    for _ in range(3):
        moved = results.xywh + random.integers(-2, 3, results.xywh.shape) * 4
        views.append(replace(results, xywh=moved, score=random.random(len(results))))
    weights = random.multinomial(12, [1 / 12] * 12, 3).astype("u1")
    samples = [replace(one, id=n) for n, one in enumerate(dataset.samples * 3)]
    columns = [(v.image + 12 * n, v.class_id, v.xywh, v.score) for n, v in enumerate(views)]
    whole = match(
        replace(dataset, samples=samples),
        CocoResults(*map(np.concatenate, zip(*columns, strict=True))),
    )
    for size in SIZES:
        ours = weighted_ap(pooled([match(dataset, view) for view in views]), weights, size)
        np.testing.assert_allclose(ours, weighted_ap(whole, np.tile(weights, 3), size), atol=1e-12)


def test_no_detection_scores_zero():
    dataset, results = random_case(0)
    ap = weighted_ap(match(dataset, results[np.arange(0)]), np.ones((2, 12), "u1"))
    assert ap.tolist() == [[0, 0, 0]] * 2


def test_real_detections_with_their_tied_scores(real):
    dataset = load_dataset(real / "coco112" / "annotations" / "instances_val2017.json")
    packed = (real / "reference" / "coco112_fp32" / "predictions.json.gz").read_bytes()
    results = read_results(write("found.json", gzip.decompress(packed)), dataset.source)
    weights = np.random.default_rng(0).multinomial(112, [1 / 112] * 112, 2).astype("u1")
    assert_equal_to_pycocotools(dataset, results, weights, 1e-4)


def test_the_deployed_tally_passes_over_crowds():
    dataset, _ = random_case(0, images=1)
    boxes = np.array([[0, 0, 10, 10], [20, 0, 10, 10], [100, 100, 200, 200]], float)
    labels = dataset.samples[0].labels.plain(boxes, np.zeros(3, "i4"))
    dataset.samples[0] = replace(dataset.samples[0], labels=replace(labels, crowd=boxes[:, 0] > 50))
    found = np.array([boxes[0], boxes[0], [50, 0, 9, 9], [120, 120, 9, 9]])
    results = CocoResults(np.zeros(4, "i4"), np.zeros(4, "i4"), found, np.full(4, 0.9))
    metrics = tally(dataset, results).metrics(dataset.names, [0.25] * 3)
    assert (metrics.precision, metrics.recall) == (1 / 3, 1 / 2)
