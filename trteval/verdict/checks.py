"""Check a candidate against its limits, with one result for each."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from trteval.errors import examples
from trteval.run.bench import Bench
from trteval.run.folder import RunData, scoreless
from trteval.run.record import RunRecord
from trteval.settings.nms import NmsSettings
from trteval.verdict.agreement import Agreement
from trteval.verdict.bootstrap import Estimate
from trteval.verdict.limits import Limits

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]
Status: TypeAlias = Literal["pass", "fail", "inconclusive", "unmeasured"]
FRAMES_FOR_P99 = 100
_ROUNDING = 1e-9
_UNLOCKED = "The clocks were not locked, and must be. Run sudo jetson_clocks, and time it again."
_OF_A_FRAME = ("max_p99_ms", "min_throughput")
SPEED_LIMITS = {
    "max_p99_ms": "p99 latency in ms",
    "max_inference_ms": "p99 of inference alone in ms",
    "min_throughput": "Throughput in images a second",
    "max_memory_mib": "Peak memory in MiB",
    "power_mode": "The power mode",
    "no_throttling": "Throttling",
    "clocks_locked": "Whether a Jetson's clocks were locked",
}


@dataclass(frozen=True)
class Check:
    """`limit` is the key in the limits file, and `reason` a sentence with the figures.

    `subject` is the class, for a limit that names one. With `too_few_images`, no interval is valid.
    """

    limit: str
    status: Status
    reason: str
    subject: str | None = None
    too_few_images: bool = False


def overall(checks: Iterable[Check]) -> Verdict | None:
    statuses = {check.status for check in checks}
    if not statuses:
        return None
    return "fail" if "fail" in statuses else "pass" if statuses == {"pass"} else "inconclusive"


def agreement_checks(limits: Limits, agreement: Agreement, doubt: str) -> Iterator[Check]:
    for figure, name in (
        ("lost", "The share of objects lost"),
        ("new", "The share of new objects"),
        ("reclassified", "The share of objects reclassified"),
        ("box_drift", "Box drift"),
        ("score_drift", "Score drift"),
    ):
        key = f"max_{figure}"
        if (limit := getattr(limits, key)) is None:
            continue
        if (found := getattr(agreement, figure)) is None:
            yield unmeasured(key, name, "the runs have no deployed detection in common")
            continue
        # Scores that rise move a deployed threshold as much as scores that sink.
        nearest, farthest = max(found.low, -found.high, 0), max(found.high, -found.low)
        text = f"{name} is {interval(found, signed=figure == 'score_drift')}"
        yield by_interval(key, f"{text}; the limit is {limit:g}.", nearest, farthest, limit, doubt)


def soundness_checks(
    limits: Limits, reference: RunRecord, candidate: RunRecord, views: int
) -> Iterator[Check]:
    """The faults that fail a candidate whichever limits are set."""
    key, name = "max_nonfinite", "The number of anchors with NaN or infinity"
    if (nonfinite := candidate.counts.nonfinite_anchors) is None:
        if limits.max_nonfinite is not None:
            yield unmeasured(key, name, "the run was scored from a file")
    elif nonfinite or limits.max_nonfinite is not None:
        yield at_most(key, name, nonfinite, limits.max_nonfinite or 0)
    if views > 1 and (in_views := candidate.counts.nonfinite_anchors_in_views):
        mean = math.ceil(in_views / (candidate.settings.views - 1))
        yield at_most(key, f"{name}, in each shifted view,", mean, limits.max_nonfinite or 0)
    # A simulation may hide what a fault in the graph costs on TensorRT, so the fault itself fails.
    if candidate.backend and candidate.backend.simulated:
        yield from (Check("graph", "fail", fault) for fault in candidate.graph_faults)
    for whose, record in (("", candidate), ("The reference is faulty. ", reference)):
        if (check := record.engine_check) and check.status == "mismatch":
            yield Check("engine", "fail", whose + check.detail)
    if not candidate.counts.detections:
        yield Check("detections", "fail", "The candidate detects nothing at all.")
    elif not reference.counts.detections:
        yield Check("detections", "unmeasured", "The reference detects nothing to compare with.")


def zero_score_checks(
    reference: RunData, candidate: RunData, nms: NmsSettings | None
) -> Iterator[Check]:
    """Fail a candidate that scores nothing on an image where the reference detects objects."""
    seen = set(reference.deployed.image.tolist())
    if files := [candidate.dataset.samples[n].file for n in scoreless(candidate, nms) if n in seen]:
        yield Check(
            "scores",
            "fail",
            f"The candidate's scores are all zero, or nearly, on {len(files):,} of the images "
            f"where the reference detects objects: {examples(files, 3)}.",
        )


def speed_checks(limits: Limits, candidate: RunRecord, bench: Bench | None) -> Iterator[Check]:
    for key, name in SPEED_LIMITS.items():
        if (limit := getattr(limits, key)) is None or limit is False:
            continue
        if bench and bench.scope == "no-nms" and key in _OF_A_FRAME:
            name += ", without NMS,"
        if not (backend := bench.backend if bench else candidate.backend):
            yield unmeasured(key, name, "the run was scored from a file, with no model to time")
        elif backend.simulated:
            yield unmeasured(key, name, "the run is simulated, and an engine's speed will differ")
        elif bench is None:
            yield unmeasured(key, name, "the run has no timing; add it with trteval bench --run")
        elif bench.scope == "inference" and key in _OF_A_FRAME:
            yield unmeasured(key, name, "its timing is of inference only; see max_inference_ms")
        elif key == "max_inference_ms" and not bench.inference_ms:
            yield unmeasured(key, name, "its timing lacks that; add a new one with bench --run")
        elif key in ("max_p99_ms", "max_inference_ms") and bench.frames < FRAMES_FOR_P99:
            yield unmeasured(key, name, f"it needs {FRAMES_FOR_P99} frames, not {bench.frames}")
        elif key == "max_p99_ms":
            yield at_most(key, name, bench.latency_ms.p99, limit)
        elif key == "max_inference_ms" and bench.inference_ms:
            yield at_most(key, name, bench.inference_ms.p99, limit)
        elif key == "min_throughput":
            yield at_least(key, name, bench.throughput, limit)
        elif key == "max_memory_mib" and bench.peak_memory_mib is not None:
            yield at_most(key, name, bench.peak_memory_mib, limit)
        elif key == "power_mode" and (mode := bench.board.power_mode):
            same = _plain_mode(mode) == _plain_mode(limit)
            yield Check(key, "pass" if same else "fail", f"{name} is {mode}, and must be {limit}.")
        elif key == "no_throttling" and (causes := bench.sensors.throttling) is not None:
            text = f"The board throttled: {', '.join(causes)}." if causes else "Nothing throttled."
            yield Check(key, "fail" if causes else "pass", text)
        elif key == "clocks_locked" and (locked := bench.sensors.clocks_locked) is not None:
            text = "The clocks were locked." if locked else _UNLOCKED
            yield Check(key, "pass" if locked else "fail", text)
        else:
            yield unmeasured(key, name, "its sensor could not be read")


def interval(found: Estimate, signed: bool = True, scale: int = 100, digits: int = 2) -> str:
    """In points or per cent, by default: -0.31 (-0.62 to +0.02)."""
    value, low, high = (
        f"{number * scale:{'+' if signed else ''}.{digits}f}"
        for number in (found.value, found.low, found.high)
    )
    return value if found.low == found.high == found.value else f"{value} ({low} to {high})"


def by_interval(key: str, text: str, best: float, worst: float, limit: float, doubt: str) -> Check:
    """The interval is in fractions, and the limit in points."""
    if doubt:
        return Check(key, "inconclusive", f"{text} {doubt}", too_few_images=True)
    if worst * 100 <= limit + _ROUNDING:
        return Check(key, "pass", text)
    return Check(key, "fail" if best * 100 > limit + _ROUNDING else "inconclusive", text)


def at_least(key: str, name: str, value: float, floor: float) -> Check:
    status: Status = "pass" if value >= floor - _ROUNDING else "fail"
    return Check(key, status, f"{name} is {value:,.2f}, and must be at least {floor:,g}.")


def at_most(key: str, name: str, value: float, limit: float) -> Check:
    shown = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    status: Status = "pass" if value <= limit else "fail"
    return Check(key, status, f"{name} is {shown}, and may be at most {limit:,g}.")


def unmeasured(key: str, name: str, why: str) -> Check:
    return Check(key, "unmeasured", f"{name} was not measured: {why}.")


def _plain_mode(mode: str) -> str:
    return mode.upper().removeprefix("MODE_").replace(" ", "")
