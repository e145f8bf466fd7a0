"""An acceptance test and a report as terminal text."""

import shlex
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from trteval.acceptance.packing import BoardFolder
from trteval.acceptance.recommend import times
from trteval.acceptance.record import JUNIT, REPORT, Acceptance, Candidate
from trteval.acceptance.rungs import Ladder
from trteval.capture.pack import SCRIPT
from trteval.cli.views.bench import bench_view
from trteval.cli.views.comparison import status
from trteval.cli.views.explanation import causes_view
from trteval.cli.views.parts import facts, rows_table, spaced, titled_table
from trteval.cli.views.run import run_view
from trteval.reports.phrases import compared_thresholds, ladder_rows, ladder_title
from trteval.run.bench import SCOPES, load_benches
from trteval.run.folder import Run
from trteval.summary.results import Report
from trteval.system.text import count, printable
from trteval.verdict.checks import interval


def acceptance_view(result: Acceptance) -> RenderableType:
    rows = {one.name: _figures(one) for one in result.candidates}
    headers = list(dict.fromkeys(header for row in rows.values() for header in row))
    titled, table = titled_table(f"Candidates, on {result.backend}", "Name", ["Verdict", *headers])
    reasons = []
    for one in result.candidates:
        cells = (rows[one.name].get(header, "") for header in headers)
        table.add_row(Text(printable(one.name)), status(one.verdict), *cells)
        reasons += [("" if n else printable(one.name), text) for n, text in enumerate(one.reasons)]
        reasons += [("", str(one.int8))] if one.int8 else []
        if (
            judged := one.comparison
        ) and judged.candidate.thresholds != judged.reference.thresholds:
            reasons.append(("", f"Judged with {compared_thresholds(judged)}."))
    warnings = dict.fromkeys(text for one in result.candidates for text in one.warnings)
    reasons += [("Warning", text) for text in warnings]
    reasons += [
        ("Latency", f"It covers {SCOPES[scope]}.")
        for scope in {one.latency_scope for one in result.candidates} - {"frame"}
    ]
    folder = Path(result.folder)
    setup = [
        ("Board", f"{result.board.model}, {result.board.host}"),
        ("Limit", result.limits_note),
        ("Rule", result.rule),
        ("Report", str(folder / REPORT)),
        ("JUnit", str(folder / JUNIT)),
    ]
    if chosen := next((one for one in result.candidates if one.name == result.recommended), None):
        file = folder / Path(chosen.file or "").relative_to(folder.absolute())
        setup += [("Recommend", f"{chosen.name}. {result.recommendation}"), ("File", str(file))]
        setup += [("SHA-256", chosen.sha256 or "")]
    scope = f" (--require {result.require}, on {result.backend})"
    verdict = Text.assemble(("Verdict: ", "bold"), status(result.verdict), scope)
    ladder = [_ladder(result.ladder)] if result.ladder else []
    explained = ((one.explanation, one.name) for one in result.candidates)
    causes = [causes_view(found, f" for {name}") for found, name in explained if found]
    return spaced(*ladder, titled, facts(reasons), *causes, facts(setup), verdict)


def _ladder(ladder: Ladder) -> RenderableType:
    return Group(rows_table(ladder_title(ladder), ladder_rows(ladder), 1), Text(ladder.outcome))


def pack_view(made: BoardFolder) -> RenderableType:
    views = f", in {made.views} views each" if made.views > 1 else ""
    steps = f"Copy it to the board, and there run: python3 {SCRIPT}. Copy it back, and run: "
    return facts(
        [
            ("Models", ", ".join(made.models)),
            ("Data", count(made.images, "image") + views),
            ("Saved", f"{made.folder}, {made.megabytes:,.0f} MB"),
            ("Next", steps + shlex.join(["trteval", "collect", made.folder])),
        ]
    )


def collected_view(result: Run | Acceptance) -> RenderableType:
    if isinstance(result, Acceptance):
        return acceptance_view(result)
    return Group(*map(bench_view, load_benches(result)), run_view(result))


def report_view(report: Report) -> RenderableType:
    budget = [("Budget", choice.reason) for choice in report.choices]
    return Group(facts([*budget, ("Saved", f"{report.path}, {count(len(report.rows), 'row')}")]))


def _figures(candidate: Candidate) -> dict[str, str]:
    figures = {}
    if candidate.delta and (ap := candidate.delta.ap):
        figures = {"COCO AP": f"{ap.candidate * 100:.2f}", "Change": interval(ap)}
    elif candidate.comparison and (lost := candidate.comparison.agreement.lost):
        figures = {"Objects lost, %": interval(lost, signed=False)}
    if candidate.comparison:
        figures["Views"] = str(candidate.comparison.views)
    if latency := candidate.latency_ms:
        figures |= {"p50 ms": f"{latency.p50:.2f}", "p99 ms": f"{latency.p99:.2f}"}
    if candidate.speed_up:
        figures["Speed-up"] = times(candidate.speed_up)
    return figures
