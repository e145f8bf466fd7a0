from pathlib import Path

import trteval
from tests.support.commands import cli, mentions, refusal
from tests.support.datasets import write
from tests.support.made_up import SAMPLES
from tests.support.runs import random_case, scored


def test_trtexecs_times_are_of_inference_only():
    run = scored("a", *random_case(0), board="Jetson Nano")
    queries = [
        {"startEnqMs": n, "h2dMs": 9, "computeMs": n, "latencyMs": 99} for n in range(1, 201)
    ]
    assert mentions(
        cli("attach", run, write("times.json", queries)).stdout,
        "inference only",
        "Jetson Nano",
        "198.00",
    )
    for limit, status in ((198, "pass"), (197, "fail")):
        limits = write("limits.yaml", {"version": 1, "max_inference_ms": limit, "max_p99_ms": 999})
        checks = trteval.compare(run, run, limits=limits).checks
        assert {one.limit: one.status for one in checks} == {
            "max_inference_ms": status,
            "max_p99_ms": "unmeasured",
        }
    [row] = trteval.report(run, out="report.html").rows
    assert (row.device, row.p99_ms, row.latency_scope) == ("Jetson Nano", 198, "inference")
    assert "inference only" in Path("report.html").read_text("utf-8")
    for content in ([], [{"name": "conv", "timeMs": 1}], {"count": 3}):
        assert "--exportTimes" in refusal("attach", run, write("bad.json", content))
    assert "no engine" in refusal("attach", SAMPLES / "run-v1", "times.json")
