"""Verdicts for CI: a suite for each candidate, and a case for each check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from trteval.reports.document import TestCase, TestSuite
from trteval.reports.present.comparison import compared_data, compared_thresholds
from trteval.system.text import simulated_mark
from trteval.verdict.checks import Check
from trteval.verdict.comparison import Comparison, reasons

if TYPE_CHECKING:  # so that `compare` need not load it
    from trteval.acceptance.record import Acceptance, Candidate


def comparison_suite(result: Comparison) -> TestSuite:
    side = result.candidate
    properties = {"reference": result.reference.name, "sha256": side.sha256, "rule": result.rule}
    return _suite(side.name + simulated_mark(side.simulated), properties, result, reasons(result))


def candidate_suite(test: Acceptance, candidate: Candidate) -> TestSuite:
    properties = {
        "backend": test.backend,
        "board": test.board.model,
        "sha256": candidate.sha256 or "",
        "limits": test.limits_note,
        "rule": test.rule,
    }
    if int8 := candidate.int8:
        properties["int8_share"] = f"{int8.share:.4f}"
        properties["float_layers"] = ", ".join(layer.name for layer in int8.float_layers)
    name = f"{candidate.name} on {candidate.backend}{simulated_mark(candidate.simulated)}"
    if candidate.comparison:
        suite = _suite(name, properties, candidate.comparison, candidate.reasons)
    else:
        *faults, cause = candidate.reasons
        suite = TestSuite(name, properties, [TestCase("run", "error", cause)], faults, [])
    return replace(suite, attributes={"hostname": test.board.host, "timestamp": test.created[:19]})


def _suite(
    name: str, properties: dict[str, str], comparison: Comparison, why: Sequence[str]
) -> TestSuite:
    cases = [TestCase(_case_name(check), check.status, check.reason) for check in comparison.checks]
    judged = {"data": compared_data(comparison), "thresholds": compared_thresholds(comparison)}
    judged |= {"classes": ", ".join(comparison.scope)} if comparison.scope else {}
    context = [line for line in why if line not in (case.reason for case in cases)]
    return TestSuite(name, properties | judged, cases, context, comparison.warnings)


def _case_name(check: Check) -> str:
    return " ".join(filter(None, [check.limit, check.subject, check.slice and f"in {check.slice}"]))
