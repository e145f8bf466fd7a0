"""Check a candidate against its limits, with one result for each."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from trteval.errors import examples
from trteval.run.bench import Bench
from trteval.run.folder import RunData, scoreless
from trteval.run.record import RunRecord
from trteval.settings.nms import NmsSettings
from trteval.verdict.accuracy import Delta
from trteval.verdict.agreement import Agreement
from trteval.verdict.bootstrap import Change, Estimate
from trteval.verdict.limits import Limits

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]
Status: TypeAlias = Literal["pass", "fail", "inconclusive", "unmeasured"]
FRAMES_FOR_P99 = 100
_ROUNDING = 1e-9
_UNLOCKED = "The clocks were not locked, and must be. Run sudo jetson_clocks, and time it again."
SPEED_LIMITS = {
    "max_p99_ms": "p99 latency in ms",
    "min_throughput": "Throughput in images a second",
    "max_memory_mib": "Peak memory in MiB",
    "power_mode": "The power mode",
    "no_throttling": "Throttling",
    "clocks_locked": "Whether a Jetson's clocks were locked",
}


@dataclass(frozen=True)
class Check:
    """`limit` is the key in the limits file, and `reason` a sentence with the figures.

    `subject` is the class, for a limit that names one.
    """

    limit: str
    status: Status
    reason: str
    subject: str | None = None


def overall(checks: Iterable[Check]) -> Verdict | None:
    statuses = {check.status for check in checks}
    if not statuses:
        return None
    return "fail" if "fail" in statuses else "pass" if statuses == {"pass"} else "inconclusive"


def accuracy_checks(
    limits: Limits, delta: Delta, candidate: RunRecord, doubt: str, class_doubts: Mapping[str, str]
) -> Iterator[Check]:
    """`doubt` and `class_doubts` say why an interval is not valid, and are empty if it is."""
    why = "a run has no deployed detection" if candidate.labelled else "the images have no labels"
    for key, name, change in (
        ("max_drop", "COCO AP", delta.ap),
        ("max_precision_drop", "Deployed precision", delta.precision),
        ("max_recall_drop", "Deployed recall", delta.recall),
    ):
        if (limit := getattr(limits, key)) is not None:
            yield _drop(key, name, change, limit, doubt) if change else _unmeasured(key, name, why)
    for key, name, change in (
        ("min_ap", "COCO AP", delta.ap),
        ("min_precision", "Deployed precision", delta.precision),
        ("min_recall", "Deployed recall", delta.recall),
    ):
        if (floor := getattr(limits, key)) is not None and change:
            yield _least(key, name, change.candidate * 100, floor)
        elif floor is not None:
            yield _unmeasured(key, name, why)
    if limits.max_class_drop is not None:
        yield from _class_checks(limits.max_class_drop, delta, class_doubts)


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
            yield _unmeasured(key, name, "the runs have no deployed detection in common")
            continue
        # Scores that rise move a deployed threshold as much as scores that sink.
        nearest, farthest = max(found.low, -found.high, 0), max(found.high, -found.low)
        text = f"{name} is {interval(found, signed=figure == 'score_drift')}"
        yield _by_interval(key, f"{text}; the limit is {limit:g}.", nearest, farthest, limit, doubt)


def soundness_checks(limits: Limits, reference: RunRecord, candidate: RunRecord) -> Iterator[Check]:
    """The faults that fail a candidate whichever limits are set."""
    key, name = "max_nonfinite", "The number of anchors with NaN or infinity"
    if (nonfinite := candidate.counts.nonfinite_anchors) is None:
        if limits.max_nonfinite is not None:
            yield _unmeasured(key, name, "the run was scored from a file")
    elif nonfinite or limits.max_nonfinite is not None:
        yield _most(key, name, nonfinite, limits.max_nonfinite or 0)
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
        if not candidate.backend:
            yield _unmeasured(key, name, "the run was scored from a file, with no model to time")
        elif (bench.backend if bench else candidate.backend).simulated:
            yield _unmeasured(key, name, "the run is simulated, and an engine's speed will differ")
        elif bench is None:
            yield _unmeasured(key, name, "the run has no timing; add it with trteval bench --run")
        elif key == "max_p99_ms" and bench.frames < FRAMES_FOR_P99:
            yield _unmeasured(key, name, f"it needs {FRAMES_FOR_P99} frames, not {bench.frames}")
        elif key == "max_p99_ms":
            yield _most(key, name, bench.latency_ms.p99, limit)
        elif key == "min_throughput":
            yield _least(key, name, bench.throughput, limit)
        elif key == "max_memory_mib" and bench.peak_memory_mib is not None:
            yield _most(key, name, bench.peak_memory_mib, limit)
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
            yield _unmeasured(key, name, "its sensor could not be read")


def interval(found: Estimate, signed: bool = True) -> str:
    """In points or per cent: -0.31 (-0.62 to +0.02)."""
    value, low, high = (
        f"{number * 100:{'+' if signed else ''}.2f}"
        for number in (found.value, found.low, found.high)
    )
    return value if found.low == found.high == found.value else f"{value} ({low} to {high})"


def _class_checks(
    limits: float | dict[str, float], delta: Delta, doubts: Mapping[str, str]
) -> Iterator[Check]:
    key, rows = "max_class_drop", [(row.name, row.ap) for row in delta.per_class]

    def check_of(name: str, change: Change, limit: float) -> Check:
        return _drop(key, f"COCO AP of {name!r}", change, limit, doubts[name])

    if isinstance(limits, dict):
        for name, limit in limits.items():
            checks = [check_of(name, change, limit) for one, change in rows if one == name]
            absent = _unmeasured(key, f"COCO AP of {name!r}", "no label has that class")
            yield from (replace(check, subject=name) for check in checks or [absent])
        return
    if not rows:
        yield _unmeasured(key, "COCO AP by class", "the images have no labels")
        return
    by_class = [(name, check_of(name, change, limits)) for name, change in rows]
    for status in ("fail", "inconclusive", "pass"):
        if names := [name for name, check in by_class if check.status == status]:
            worst = next(check for _, check in by_class if check.status == status)
            others = f" Also {status}: {examples(names[1:], 3)}." if names[1:] else ""
            rest = " No class did worse." if status == "pass" else others
            yield Check(key, worst.status, worst.reason + rest)
            return


def _drop(key: str, name: str, change: Change, limit: float, doubt: str) -> Check:
    text = f"{name} changed by {interval(change)} points; it may drop by {limit:g}."
    return _by_interval(key, text, -change.high, -change.low, limit, doubt)


def _by_interval(key: str, text: str, best: float, worst: float, limit: float, doubt: str) -> Check:
    """The interval is in fractions, and the limit in points."""
    if doubt:
        return Check(key, "inconclusive", f"{text} {doubt}")
    if worst * 100 <= limit + _ROUNDING:
        return Check(key, "pass", text)
    return Check(key, "fail" if best * 100 > limit + _ROUNDING else "inconclusive", text)


def _least(key: str, name: str, value: float, floor: float) -> Check:
    status: Status = "pass" if value >= floor - _ROUNDING else "fail"
    return Check(key, status, f"{name} is {value:,.2f}, and must be at least {floor:,g}.")


def _most(key: str, name: str, value: float, limit: float) -> Check:
    shown = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    status: Status = "pass" if value <= limit else "fail"
    return Check(key, status, f"{name} is {shown}, and may be at most {limit:,g}.")


def _unmeasured(key: str, name: str, why: str) -> Check:
    return Check(key, "unmeasured", f"{name} was not measured: {why}.")


def _plain_mode(mode: str) -> str:
    return mode.upper().removeprefix("MODE_").replace(" ", "")
