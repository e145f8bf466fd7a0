"""The top of the page: what may ship or, with no acceptance test, how the runs did."""

from collections import Counter
from pathlib import PureWindowsPath

from trteval.reports.document import (
    Block,
    Blocks,
    Card,
    Facts,
    Heading,
    Inline,
    Paragraph,
    Span,
    note,
)
from trteval.reports.overview.decisions import Decision
from trteval.reports.overview.entries import Entry
from trteval.reports.overview.overview import Overview
from trteval.reports.present.comparison import for_classes
from trteval.reports.present.page.parts import judged
from trteval.reports.present.table import decision_line
from trteval.system.text import count, points, simulated_mark

_WORDS = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "error": "in error"}
_UNFOLDED = 3  # the most decisions that are all shown in full


def top(overview: Overview) -> Blocks:
    decisions = overview.decisions
    title = [Span(f"{overview.title} ", "strong")] if overview.title else []
    yield Paragraph([*title, Span(f"trteval report, {overview.created[:10]}", "soft")])
    yield Heading(_headline(overview), level=1)
    yield from (Card(f"Regression: {text}", [], "fail") for text in overview.regressions)
    if len(decisions) == 1:
        yield from _one_test(decisions[0])
    elif decisions:
        yield Paragraph(["Of all the candidates: ", *_tally(judged(overview)), "."])
        for decision in sorted(decisions, key=lambda one: bool(one.ship)):
            yield _one_of_many(decision, folded=len(decisions) > _UNFOLDED)
    elif not judged(overview):
        yield Paragraph("No verdict was given: that needs a reference run and a limit.")
    if any(entry.simulated for entry in overview.entries):
        yield note(
            "A simulated result comes from ONNX Runtime, not from a TensorRT engine. Its accuracy "
            "is an estimate, and its timing does not predict a GPU's."
        )
    tested = {decision.test.board.model for decision in decisions}
    yield from (Card(one.reason, []) for one in overview.choices if one.device not in tested)
    if overview.budget_ms and not (overview.choices or decisions):
        budget = f"{overview.budget_ms:g} ms"
        yield Card(
            f"No run has both an AP and a timing, so none can be checked against {budget}.", []
        )


def _headline(overview: Overview) -> Inline:
    decisions = overview.decisions
    shipped = [decision.ship for decision in decisions if decision.ship]
    if worse := [one for releases in overview.products for one in releases[-1:] if one.regressions]:
        return Span(f"Regression: {worse[0].entry.label} is worse than the last release", "fail")
    if decisions and not shipped:
        is_undecided = all(one.test.verdict == "inconclusive" for one in decisions)
        return Span("Nothing may ship", "inconclusive" if is_undecided else "fail")
    if len(decisions) == 1:
        scope = for_classes(decisions[0].test.scope)
        condition = ", once the device confirms this simulation" if shipped[0].simulated else ""
        return [Span(f"Ship {shipped[0].label}", _status(decisions[0])), scope, condition]
    if decisions:
        return f"{len(shipped)} of {len(decisions)} tests have a file to ship{_simulated(shipped)}"
    if entries := judged(overview):
        scopes = {for_classes(one.comparison.scope) for one in entries if one.comparison}
        return [*_tally(entries), _simulated(entries), scopes.pop() if len(scopes) == 1 else ""]
    first, *others = overview.entries
    if not others and first.ap is not None:
        return f"{first.label}: COCO AP {points(first.ap)}{simulated_mark(first.simulated)}"
    return f"{count(len(overview.entries), 'run')}, no verdict"


def _one_test(decision: Decision) -> Blocks:
    test = decision.test
    deploy = f" Deploy it at {decision.ship.thresholds}." if decision.ship else ""
    yield Card("", [*_file(decision), Paragraph(decision.reason + deploy)], _status(decision))
    verdict = Span(test.verdict + _simulated(decision.entries), test.verdict)
    enough = " One passing candidate is enough." if test.require == "any" else ""
    yield Paragraph(["Verdict: ", verdict, f". {_why_no_pass(decision)}{enough}"])
    where = f"{test.board.model} ({test.board.host})"
    yield Paragraph(f"{test.model} on {where}, with {test.backend}. {test.limits_note}")


def _one_of_many(decision: Decision, folded: bool) -> Card:
    test = decision.test
    verdict = f"{test.folder}. Verdict: {test.verdict}. {_why_no_pass(decision)} {test.limits_note}"
    return Card(
        decision_line(decision), [*_file(decision), note(verdict)], _status(decision), folded
    )


def _file(decision: Decision) -> list[Block]:
    candidate = decision.candidate
    if not (candidate and candidate.file and candidate.sha256):
        return []
    facts = {
        "File": PureWindowsPath(candidate.file).name,  # which splits at either kind of slash
        "Path": candidate.file,
        "SHA-256": candidate.sha256,
    }
    if candidate.folder_sha256:
        facts["Its SHA256SUMS"] = candidate.folder_sha256
    return [Facts([(name, Span(text, "code")) for name, text in facts.items()])]


def _why_no_pass(decision: Decision) -> str:
    """Explain how a test can recommend a candidate, and yet not pass."""
    if not decision.ship or decision.test.verdict == "pass":
        return ""
    others = ", ".join(one.label for one in decision.entries if one.verdict != "pass")
    return (
        f"The test as a whole needs every candidate to pass, and these did not: {others}. "
        f"That does not affect {decision.ship.label}."
    )


def _status(decision: Decision) -> str:
    if not decision.ship:
        return "fail"
    return "inconclusive" if decision.ship.simulated else "pass"


def _tally(entries: list[Entry]) -> list[str | Span]:
    parts: list[str | Span] = []
    for verdict, number in Counter(str(entry.verdict) for entry in entries).items():
        parts += [", ", Span(f"{number} {_WORDS[verdict]}", verdict)]
    return parts[1:]


def _simulated(entries: list[Entry]) -> str:
    return simulated_mark(any(entry.simulated for entry in entries))
