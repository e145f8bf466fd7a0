"""Fill the page's template from a summary."""

import base64
import io
from collections import Counter
from pathlib import Path

import jinja2

import trteval
from trteval.acceptance.recommend import times
from trteval.data.images.decode import thumbnail
from trteval.progress import now
from trteval.reports import phrases
from trteval.reports.page import charts
from trteval.summary.configurations import chart_groups
from trteval.summary.entries import to_row
from trteval.summary.results import Summary
from trteval.system.text import count, label, points, printable
from trteval.verdict.checks import interval
from trteval.verdict.comparison import describe_side

OUR_PAGE = b'content="trteval"'
_THUMBNAIL = (480, 480)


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
    helpers = (count, label, points, interval, times, describe_side, to_row, embedded)
    return environment.get_template("report.html").render(
        **{helper.__name__: helper for helper in helpers},
        phrases=phrases,
        frame=charts,
        version=trteval.__version__,
        created=now(),
        summary=summary,
        tally=Counter(entry.verdict for entry in summary.judged),
        scatters=[c for group in chart_groups(found) for c in charts.scatters(group, budget_ms)],
        curves=charts.pr_charts(found),
    )


def embedded(path: Path, exif: bool) -> tuple[tuple[int, int], float, str]:
    """A picture's thumbnail: its size, its scale, and its JPEG in base64."""
    picture, scale = thumbnail(path, exif, _THUMBNAIL)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=75)
    return picture.size, scale, base64.b64encode(jpeg.getvalue()).decode()


def _shown(value: object) -> object:
    """Markup from the template's own macros stays as it is."""
    return printable(value) if type(value) is str else "" if value is None else value
