"""What an acceptance test says may ship, within the report's latency budget if it has one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trteval.acceptance.record import Acceptance, Candidate
from trteval.summary.entries import Entry
from trteval.system.text import file_name


@dataclass(frozen=True)
class Decision:
    """`ship` is one of the test's `entries`, with its `candidate`, or None if nothing may."""

    test: Acceptance
    entries: list[Entry]
    ship: Entry | None
    candidate: Candidate | None
    reason: str

    @property
    def why_no_pass(self) -> str:
        """How a test can recommend a candidate, and yet not pass."""
        if not self.ship or self.test.verdict == "pass":
            return ""
        others = ", ".join(one.label for one in self.entries if one.verdict != "pass")
        return (
            f"The test as a whole needs every candidate to pass, and these did not: {others}. "
            f"That does not affect {self.ship.label}."
        )


def decide(test: Acceptance, entries: Sequence[Entry], budget_ms: float | None) -> Decision:
    """A budget can only rule candidates out. It never ships a run that the test did not pass."""
    homes = {str(Path(test.folder, file_name(one.run))): one for one in test.candidates}
    own = {entry: homes[entry.folder] for entry in entries if entry.folder in homes}
    ship = next((entry for entry, one in own.items() if one.name == test.recommended), None)
    reason = test.recommendation
    if ship and budget_ms and ship.simulated:
        reason += f" A simulated timing cannot be checked against {budget_ms:g} ms."
    elif ship and budget_ms and not _timed(ship):
        reason += f" It has no timing of whole frames to check against {budget_ms:g} ms."
    elif ship and budget_ms and ship.p99_ms <= budget_ms:
        reason += f" Its p99 of {_p99(ship)} fits the budget of {budget_ms:g} ms."
    elif ship and budget_ms:
        reason = (
            f"The test recommended {ship.label}, but its p99 of {ship.p99_ms:.1f} ms is over the "
            f"budget of {budget_ms:g} ms."
        )
        passed = (entry for entry in own if entry.verdict == "pass" and not entry.simulated)
        fitting = (entry for entry in passed if _timed(entry) and entry.p99_ms <= budget_ms)
        if ship := max(fitting, key=lambda entry: entry.ap or 0, default=None):
            reason += f" {ship.label} passed too, and takes {_p99(ship)}."
        else:
            reason += " No other candidate passed and fits."
    if ship and budget_ms and not ship.simulated and ship.few_frames:
        reason += f" {ship.few_frames}"
    return Decision(test, list(own), ship, own[ship] if ship else None, reason)


def _timed(entry: Entry) -> bool:
    return bool(entry.bench and entry.bench.scope != "inference")


def _p99(entry: Entry) -> str:
    without = " without NMS" if entry.bench and entry.bench.scope == "no-nms" else ""
    return f"{entry.p99_ms:.1f} ms{without}"
