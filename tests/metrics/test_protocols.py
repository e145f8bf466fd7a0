"""`voc`, `voc07` and `yolov3`: against published examples, worked cases and slow references."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import trteval
from tests.support.commands import cli_json, refusal
from tests.support.datasets import coco_content, write
from tests.support.runs import random_case
from trteval.metrics.voc import voc_metrics
from trteval.metrics.yolov3 import yolov3_metrics
from trteval.metrics.yolov5 import Truth


def iou(a, b, extra):
    sides = [min(a[n] + a[n + 2], b[n] + b[n + 2]) - max(a[n], b[n]) + extra for n in (0, 1)]
    overlap = max(sides[0], 0) * max(sides[1], 0)
    return overlap / ((a[2] + extra) * (a[3] + extra) + (b[2] + extra) * (b[3] + extra) - overlap)


def walk(dataset, results, class_id, extra):
    """For each detection, best first: its score, its best label, their IoU, and if difficult."""
    for row in sorted(
        np.flatnonzero(results.class_id == class_id), key=lambda n: -results.score[n]
    ):
        labels = dataset.samples[results.image[row]].labels
        own = np.flatnonzero((labels.class_id == class_id) & (~labels.crowd | labels.difficult))
        ious = [iou(results.xywh[row], labels.xywh[n], extra) for n in own] or [0]
        best = int(np.argmax(ious))
        hard = bool(len(own)) and labels.difficult[own[best]]
        yield results.score[row], (results.image[row], best), ious[best], hard


def slow_voc(dataset, results, class_id, threshold):
    labels, taken, seen, curve = int(dataset.label_counts()[class_id]), set(), 0, []
    for _, label, overlap, hard in walk(dataset, results, class_id, extra=1):
        if not (hard and overlap >= threshold):
            taken |= {label} if overlap >= threshold else set()
            seen += 1
            curve.append((Fraction(len(taken), labels), len(taken) / seen))

    def best(at):
        return max((precision for recall, precision in curve if recall >= at), default=0)

    whole = [best(Fraction(n + 1, labels)) for n in range(labels)]
    return np.mean(whole), np.mean([best(Fraction(n, 10)) for n in range(11)])


def slow_yolov3(dataset, results, class_id):
    taken, scores, claims = set(), [], []
    for score, label, overlap, _ in walk(dataset, results, class_id, extra=0):
        scores.append(score)
        claims.append(overlap if overlap > 0.5 and label not in taken else 0)
        taken |= {label} if overlap > 0.5 else set()
    areas, at = [], np.linspace(0, 1, 101)
    for percent in range(95, 45, -5):
        hits = np.cumsum(np.array(claims) > percent / 100)
        recall, precision = (
            hits / dataset.label_counts()[class_id],
            hits / (np.arange(len(hits)) + 1),
        )
        ys = [0, *precision, 0]
        xs, ys = [0, *recall, min(recall[-1] + 0.001, 1)], [max(ys[n:]) for n in range(len(ys))]
        sampled = np.interp(at, xs, ys)
        areas.append(sum(sampled[n] + sampled[n + 1] for n in range(100)) / 200)
    read = (np.interp(-0.1, -np.array(scores), *pair) for pair in ((precision, 1), (recall, 0)))
    return *read, areas[-1], np.mean(areas)


@pytest.mark.parametrize("seed", range(12))
def test_voc_against_the_slow_reference(seed):
    dataset, results = random_case(seed, ties=seed % 2)
    for n, sample in enumerate(dataset.samples):
        labels = replace(sample.labels, difficult=sample.labels.crowd & bool(n % 2))
        dataset.samples[n] = replace(sample, labels=labels)
    threshold = (0.3, 0.5, 0.75)[seed % 3]
    found = voc_metrics(dataset, results, threshold)
    expected = np.array([slow_voc(dataset, results, n, threshold) for n in range(3)])
    for name, column in zip(("voc", "voc07"), expected.T, strict=True):
        assert [one.ap for one in found[name].per_class] == pytest.approx(column, abs=1e-12)
        assert found[name].map == pytest.approx(column.mean(), abs=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_yolov3_against_the_slow_reference(seed):
    dataset, results = random_case(seed, ties=seed % 2)
    found = yolov3_metrics(dataset, results, Truth.of_each(dataset))
    expected = np.mean([slow_yolov3(dataset, results, n) for n in range(3)], 0)
    assert [found.precision, found.recall, found.map50, found.map] == pytest.approx(expected)


def scored(*found, protocol, difficult=False):
    """Both labels are cats: (0, 0, 20, 20) and (30, 30, 20, 20)."""
    truth = coco_content(["cat"])
    truth["annotations"][1]["difficult"] = difficult
    rows = [{"image_id": 7, "category_id": 10, "bbox": box, "score": s} for *box, s in found]
    files = write("found.json", rows), write("truth.json", truth)
    return trteval.score(*files, protocol=protocol, plots=False).metrics


def test_yolov3_lets_the_first_claim_shut_out_a_better_box():
    metrics = scored([0, 0, 20, 12.4, 0.9], [0, 0, 20, 20, 0.05], protocol="yolov3").yolov3
    # IoU 0.62 passes 3 thresholds. The curve is 1 up to recall 0.49, and 0.5 at 0.5: 0.5 in all.
    assert (metrics.map50, metrics.map) == pytest.approx((0.5, 0.15))
    assert (metrics.precision, metrics.recall) == pytest.approx((1 - 0.5 * 0.8 / 0.85, 0.5))


def test_an_iou_of_one_half_is_enough_for_voc_alone():
    assert scored([0, 0, 20, 10, 0.9], protocol="yolov3").yolov3.map50 == 0
    metrics = scored([0, 0, 20, 9.5, 0.9], protocol="voc,voc07")  # 10.5 of 21 pixels
    assert (metrics.voc.map, metrics.voc07.map) == (0.5, pytest.approx(6 / 11))


def test_voc_ignores_every_detection_on_a_difficult_label():
    found = [30, 30, 20, 20, 0.9], [30, 30, 20, 19, 0.8], [0, 0, 20, 20, 0.7]
    assert scored(*found, protocol="voc", difficult=True).voc.map == 1
    assert scored(*found, protocol="voc").voc.map == pytest.approx((1 + 2 / 3) / 2)


def test_voc_ties_keep_the_files_order():
    found = [0, 0, 20, 20, 0.5], [50, 0, 9, 9, 0.5]
    assert [scored(*rows, protocol="voc").voc.map for rows in (found, found[::-1])] == [0.5, 0.25]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("helmets", [], {"voc": 0.901786}),
        ("padilla", ["--match-iou", 0.3], {"voc": 0.245687, "voc07": 0.268398}),
    ],
)
def test_published_examples(real, name, options, expected):
    folder = real / "examples" / name
    arguments = ("score", folder / "predictions.json", "--data", folder / "truth.json", *options)
    metrics = cli_json(*arguments, "--protocol", "voc", "--protocol", "voc07", "--no-plots")
    assert {key: round(metrics["metrics"][key]["map"], 6) for key in expected} == expected


def test_the_threshold_belongs_to_voc():
    assert "--protocol voc" in refusal("score", "a.json", "--data", "b.json", "--match-iou", 0.3)
