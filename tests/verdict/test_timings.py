"""A limit and a budget take the timing that covers what they are about."""

from dataclasses import replace
from pathlib import Path

import pytest

import trteval
from tests.support.commands import mentions
from tests.support.made_up import made_up
from trteval.run.bench import Board, Latency, Sensors, add_bench, load_benches

ORIN = Board("Orin", "one", power_mode="15W")


@pytest.fixture
def runs():
    """The candidate's whole frames have a p99 of 11 ms."""
    return made_up("a", "m", 640, "fp32", ORIN, 30.0), made_up("b", "m", 640, "fp16", ORIN, 10.0)


def add_timing(folder, ms, scope):
    run = trteval.load_run(folder)
    times = Latency(ms, ms, ms, ms, ms)
    changes = {"latency_ms": times, "inference_ms": times, "throughput": 1000 / ms, "scope": scope}
    if scope == "inference":  # as trtexec's file, which records no sensors
        changes |= {"sensors": Sensors(), "board": replace(ORIN, power_mode=None)}
    add_bench(run, replace(load_benches(run)[0], **changes))


def statuses(runs, **limits):
    return [check.status for check in trteval.compare(*runs, limits=limits).checks]


def test_a_later_timing_of_inference_leaves_the_frames_limits_alone(runs):
    limits = {"max_p99_ms": 12, "min_throughput": 90, "power_mode": "15W", "no_throttling": True}
    assert statuses(runs, **limits) == ["pass"] * 4
    add_timing("b", 4.0, "inference")
    assert statuses(runs, **limits) == ["pass"] * 4
    assert statuses(runs, max_p99_ms=5, max_inference_ms=4.5) == ["fail", "pass"]
    row = trteval.report(runs, out="t.csv").rows[1]
    assert (row.p99_ms, row.latency_scope) == (11, "frame")
    add_timing("b", 13.0, "frame")
    assert statuses(runs, max_p99_ms=12) == ["fail"]


def test_the_boards_state_must_be_known_in_each_timing_that_is_used(runs):
    add_timing("b", 4.0, "inference")
    assert statuses(runs, max_inference_ms=5, power_mode="15W") == ["pass", "unmeasured"]


def test_a_budget_is_met_as_max_p99_ms_is(runs):
    [whole] = load_benches(trteval.load_run("b"))
    (runs[1] / "bench.json").unlink()
    add_bench(trteval.load_run("b"), replace(whole, scope="inference"))
    [choice] = trteval.report("b", budget_ms=20, out="t.csv").choices
    assert choice.label is None and mentions(choice.reason, "inference only")
    assert statuses(runs, max_p99_ms=20) == ["unmeasured"]
    add_bench(trteval.load_run("b"), whole)
    assert trteval.report("b", budget_ms=20, out="u.csv").choices[0].label == "m 640 FP16"
    assert trteval.report("b", budget_ms=10, out="v.csv").choices[0].label is None


def test_a_budget_never_chooses_a_run_that_did_not_pass(runs):
    limits = {"max_drop": 1, "max_memory_mib": 100}  # which was not measured
    report = trteval.report(runs, budget_ms=20, limits=limits, out="t.csv")
    assert (report.rows[1].verdict, report.choices[0].label) == ("inconclusive", None)


def test_a_budget_without_any_timing_says_so(runs):
    for folder in runs:
        Path(folder, "bench.json").unlink()
    [choice] = trteval.report(runs, budget_ms=50, out="t.csv").choices
    assert choice.label is None and "bench --run" in choice.reason
