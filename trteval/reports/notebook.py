"""How a result appears at a Python prompt and in a notebook."""

from trteval.reports.present import blocks_of
from trteval.reports.present.fields import one_line
from trteval.reports.render.html import to_notebook


def as_line(result: object) -> str:
    return one_line(result)


def as_html(result: object) -> str:
    return to_notebook(blocks_of(result))
