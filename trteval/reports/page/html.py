"""Fill the page's template from a summary."""

from collections import Counter

import jinja2

import trteval
from trteval.acceptance.recommend import times
from trteval.progress import now
from trteval.reports import diagnosis, phrases
from trteval.reports.page import charts
from trteval.reports.page.pictures import TAG, picture
from trteval.summary.configurations import chart_groups
from trteval.summary.entries import to_row
from trteval.summary.results import Summary
from trteval.system.text import count, label, points, printable
from trteval.verdict.checks import interval
from trteval.verdict.comparison import describe_side

OUR_PAGE = b'content="trteval"'


def to_html(summary: Summary) -> str:
    found, budget_ms = summary.configurations, summary.budget_ms
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trteval.reports.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    helpers = (count, label, points, interval, times, describe_side, to_row, picture)
    return environment.get_template("report.html").render(
        **{helper.__name__: helper for helper in helpers},
        phrases=phrases,
        diagnosis=diagnosis,
        ladder_chart=charts.ladder_chart,
        TAG=TAG,
        version=trteval.__version__,
        created=now(),
        summary=summary,
        tally=Counter(entry.verdict for entry in summary.judged),
        scatters=[c for group in chart_groups(found) for c in charts.scatters(group, budget_ms)],
        curves=charts.pr_charts(found),
    )


def _shown(value: object) -> object:
    """Markup from the template's own macros stays as it is."""
    return printable(value) if type(value) is str else "" if value is None else value
