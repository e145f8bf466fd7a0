import numpy as np
import pytest

import trteval
from tests.support.runs import counted_case, random_case, scored


def test_a_runs_tables_add_up_to_its_figures():
    dataset, results = random_case(0, images=20)
    run = trteval.load_run(scored("a", dataset, results))
    deployed, images = run.metrics.deployed, run.images()
    for column in ("labels", "true_positives", "false_positives", "false_negatives"):
        assert images[column].sum() == getattr(deployed, column)
    assert images.to_dicts()[3]["file"] == dataset.samples[3].file
    everything = run.detections()
    assert len(everything) == len(results) and "ignored" in everything["match"]
    assert everything["width"] == pytest.approx(results.xywh[:, 2])
    frame = run.detections(deployed=True).to_frame()
    assert (frame["match"] == "true").sum() == deployed.true_positives


def test_a_curve_has_a_point_for_each_score():
    case = counted_case(
        {"cat": ([0.9, 0.6, 0.6, 0], [0.7]), "dog": ([0.1], []), "yak": ([], [0.5])}
    )
    curves = trteval.load_run(scored("a", *case)).curves()
    assert curves["name"].tolist() == ["cat"] * 3 + ["dog"]
    points = np.column_stack([curves[name] for name in ("score", "precision", "recall")])
    assert points.tolist() == [[0.9, 1, 0.25], [0.7, 0.5, 0.25], [0.6, 0.75, 0.75], [0.1, 1, 1]]
