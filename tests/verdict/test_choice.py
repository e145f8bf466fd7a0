import numpy as np
import pytest

from trteval.acceptance.record import combine
from trteval.verdict.bootstrap import speed_up
from trteval.verdict.choice import Contender, choose

STEADY = np.full(12, 10.0)


def candidate(name, rounds, verdict="pass"):
    return Contender(name=name, verdict=verdict, precision=name[:4], rounds=rounds)


@pytest.mark.parametrize(
    ("int8_ms", "chosen"),
    [(STEADY / 1.06, "int8"), (STEADY / 1.04, "fp16"), (STEADY * np.tile([0.5, 1.7], 6), "fp16")],
)
def test_a_lower_precision_must_be_surely_five_per_cent_faster(int8_ms, chosen):
    assert choose([candidate("int8", int8_ms), candidate("fp16", STEADY)]).name == chosen


def test_only_a_candidate_that_passed_is_recommended():
    doubtful = candidate("int8", STEADY / 2, "inconclusive")
    passed = [candidate("fp16", STEADY), candidate("fp16b", STEADY / 1.02)]
    assert choose([*passed, doubtful]).name == "fp16b"
    assert choose([doubtful]).name is None


def test_drift_that_hits_both_cancels():
    warming = np.linspace(10, 20, 12)
    gain = speed_up(warming, warming / 1.2)
    assert (gain.low, gain.value, gain.high) == pytest.approx((1.2, 1.2, 1.2))


def test_the_verdict_of_several():
    verdicts = ["pass", "inconclusive", "fail", "error"]
    assert [combine(verdicts[:n], "all") for n in range(1, 5)] == verdicts
    assert (combine(verdicts, "any"), combine(verdicts[1:], "any")) == ("pass", "error")
