"""Write a table as CSV."""

import csv
import io
import re

from trteval.reports.document import Cell, Table, plain
from trteval.system.text import printable

# A spreadsheet would run these as formulas. Some also split cells at a semicolon.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+@-])")


def to_csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (table.headers, *table.rows))
    return text.getvalue()


def _cell(cell: Cell) -> object:
    if isinstance(cell, int | float):
        return round(cell, 6) if isinstance(cell, float) else cell
    return _FORMULA.sub(r"\1'", printable(plain(cell)))
