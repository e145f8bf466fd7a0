import numpy as np
import pytest

from trteval.acceptance.recommend import recommend, speed_up
from trteval.acceptance.record import Candidate, combine

STEADY = np.full(12, 10.0)


def candidate(name, verdict="pass", simulated=False):
    common = {"run": name, "backend": "tensorrt", "reasons": [], "precision": name[:4]}
    return Candidate(name=name, verdict=verdict, simulated=simulated, **common)


@pytest.mark.parametrize(
    ("int8_ms", "chosen"),
    [(STEADY / 1.06, "int8"), (STEADY / 1.04, "fp16"), (STEADY * np.tile([0.5, 1.7], 6), "fp16")],
)
def test_a_lower_precision_must_be_surely_five_per_cent_faster(int8_ms, chosen):
    both = [candidate("int8"), candidate("fp16")]
    assert recommend(both, {"fp16": STEADY, "int8": int8_ms})[0] == chosen


def test_only_a_candidate_that_passed_is_recommended():
    rounds = {"fp16": STEADY, "fp16b": STEADY / 1.02, "int8": STEADY / 2}
    doubtful = candidate("int8", "inconclusive")
    assert recommend([candidate("fp16"), candidate("fp16b"), doubtful], rounds)[0] == "fp16b"
    assert recommend([doubtful], rounds)[0] is None


def test_drift_that_hits_both_cancels():
    warming = np.linspace(10, 20, 12)
    gain = speed_up(warming, warming / 1.2)
    assert (gain.low, gain.value, gain.high) == pytest.approx((1.2, 1.2, 1.2))


def test_the_verdict_of_several():
    verdicts = ["pass", "inconclusive", "fail", "error"]
    assert [combine(verdicts[:n], "all") for n in range(1, 5)] == verdicts
    assert (combine(verdicts, "any"), combine(verdicts[1:], "any")) == ("pass", "error")
