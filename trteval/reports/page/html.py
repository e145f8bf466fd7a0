"""Gather what the page shows, and fill its template."""

from collections import Counter
from pathlib import Path

import jinja2

import trteval
from trteval.progress import now
from trteval.reports import phrases
from trteval.reports.page import charts
from trteval.reports.page.configurations import chart_groups, choose, configurations
from trteval.reports.page.entries import Entry, Findings
from trteval.reports.page.fleet import fleets
from trteval.reports.page.gallery import Pictures, gallery
from trteval.reports.page.table import to_row
from trteval.reports.text import count, points, printable, profile
from trteval.verdict.acceptance import WORST_FIRST
from trteval.verdict.checks import interval
from trteval.verdict.comparison import describe_side
from trteval.verdict.recommend import times

_DETAILED = 6


def to_html(findings: Findings, budget_ms: float | None = None, images: Path | None = None) -> str:
    entries, pictures = findings.entries, Pictures(images)
    found = configurations(entries)
    judged = sorted((e for e in entries if e.verdict), key=lambda e: WORST_FIRST.index(e.verdict))
    compared = [min(one.entries, key=_concern) for one in found]
    compared = sorted((entry for entry in compared if entry.comparison), key=_concern)
    fleet_tables = fleets(entries, found)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trteval.reports.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    helpers = (count, points, profile, interval, times, describe_side, to_row)
    return environment.get_template("report.html").render(
        **{helper.__name__: helper for helper in helpers},
        phrases=phrases,
        frame=charts,
        version=trteval.__version__,
        created=now(),
        entries=entries,
        configurations=found,
        tests=findings.tests,
        judged=judged,
        tally=Counter(entry.verdict for entry in judged),
        many_boards=len({(e.board.model, e.board.host, e.board.serial) for e in judged}) > 1,
        budget_ms=budget_ms,
        choices=choose(found, budget_ms) if budget_ms else [],
        fleets=fleet_tables,
        scatters=[c for group in chart_groups(found) for c in charts.scatters(group, budget_ms)],
        curves=charts.pr_charts(found),
        compared=len(compared),
        details=[
            (entry, gallery(entry.reference, entry.run, pictures))
            for entry in compared[:_DETAILED]
            if entry.reference and entry.run
        ],
    )


def _concern(entry: Entry) -> tuple[int, float]:
    """The worst verdict first, and then the largest loss."""
    change = entry.comparison.delta.ap if entry.comparison else None
    return WORST_FIRST.index(entry.verdict), change.value if change else 0


def _shown(value: object) -> object:
    """Markup from the template's own macros stays as it is."""
    return printable(value) if type(value) is str else "" if value is None else value
