"""The report's table as Markdown and as CSV."""

import csv
import html
import io
import re
from dataclasses import astuple, fields

from trteval.reports.phrases import decision_line
from trteval.summary.entries import Row
from trteval.summary.results import Summary
from trteval.system.text import printable

_IN_POINTS = ("ap", "ap_change", "ap_change_low", "ap_change_high", "map50")


def to_csv(summary: Summary) -> str:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return round(value, 6) if isinstance(value, float) else value
        # A spreadsheet would run these as formulas. Some also split cells at a semicolon.
        return re.sub(r"(^|;)(?=[\s\"]*[=+@-])", r"\1'", printable(value))

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Row))
    writer.writerows(map(cell, astuple(row)) for row in summary.rows)
    return text.getvalue()


def to_markdown(summary: Summary) -> str:
    def cell(name: str, value: object) -> str:
        if isinstance(value, float):
            return f"{value * (100 if name in _IN_POINTS else 1):.2f}"
        return "" if value is None else _escaped(str(value))

    names, rows = [field.name for field in fields(Row)], summary.rows
    notes = [choice.reason for choice in summary.choices]
    lines = [names, ["---"] * len(names), *(list(map(cell, names, astuple(row))) for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    title = [f"# {_escaped(summary.title)}\n"] if summary.title else []
    notes = ["Accuracy is in points.", *(notes or map(decision_line, summary.decisions))]
    return "\n".join([*title, table, *(f"{_escaped(note)}\n" for note in notes)])


def _escaped(text: str) -> str:
    plain = re.sub(r"[\\`*_\[\]|~$!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text))
    return html.escape(plain, quote=False)
