from dataclasses import replace

import numpy as np
import pytest

import trteval
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.made_up import SAMPLES
from tests.support.runs import counted_case, random_case, scored
from trteval.synthetic import MODEL_PATH

TRUE = np.linspace(0.05, 0.95, 10).tolist()


@pytest.fixture
def run():
    """Cats have scores from 0.05 to 0.95, and 30 false ones at 0.3. Two dogs are too few."""
    return scored("a", *counted_case({"cat": (TRUE * 4, [0.3] * 30), "dog": ([0.99] * 2, [])}))


@pytest.mark.parametrize(
    ("goal", "low", "high"),
    [([], 0.3, 0.35), (["--min-recall=90"], 0.001, 0.05), (["--min-precision=90"], 0.3, 0.35)],
)
def test_each_goal(run, goal, low, high):
    found = cli_json("thresholds", run, *goal)
    cat, dog = found["per_class"]
    assert low <= found["conf"] <= high and low <= cat["conf"] <= high
    assert (dog["own"], dog["conf"]) == (False, found["conf"])
    assert f"--deploy-conf {found['conf']:g}" in cli("thresholds", run, *goal).stdout


def test_a_goal_that_cannot_be_met(run):
    both = ["--min-recall=90", "--min-precision=90"]
    result = cli("thresholds", run, *both)
    assert result.exit_code == 1 and mentions(result.stdout, "no one confidence")
    assert "--match" in refusal("thresholds", run, "--match", run, *both)


def test_the_promised_figures_are_not_flattered():
    """True and false detections score alike, so no confidence really gives a precision over 50%."""
    random = np.random.default_rng(0)
    case = counted_case({f"class{n}": random.random((2, 30)).tolist() for n in range(20)})
    found = trteval.thresholds(scored("a", *case), min_recall=10).by_class
    assert "missed" in trteval.thresholds("a", min_precision=70).warnings[0]
    assert found.measured.precision > 0.55 and abs(found.expected.precision - 0.5) < 0.03


def test_matching_undoes_a_shift_of_the_scores():
    dataset, results = random_case(0, images=40)
    lower = replace(results, score=results.score * np.array([0.5, 0.8, 1])[results.class_id])
    found = trteval.thresholds(scored("b", dataset, lower), match=scored("a", dataset, results))
    assert [one.conf for one in found.per_class] == pytest.approx([0.125, 0.2, 0.25], abs=0.004)
    assert 0.125 < found.conf < 0.25
    assert found.by_class.measured.recall == found.reference.deployed.recall


def test_the_suggestion_gives_its_figures_when_it_is_used(shapes):
    found = trteval.thresholds(trteval.evaluate(MODEL_PATH, shapes, plots=False))
    again = trteval.evaluate(MODEL_PATH, shapes, plots=False, deploy_conf=found.conf)
    promised, given = found.common.measured, again.metrics.deployed
    assert (promised.precision, promised.recall) == (given.precision, given.recall)
    assert mentions(trteval.thresholds(SAMPLES / "run-v1").warnings[0], "estimated")
