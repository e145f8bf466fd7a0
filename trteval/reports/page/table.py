"""The report's table: a row for each run, and its Markdown and CSV."""

import csv
import html
import io
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

from trteval.reports.page.entries import Entry
from trteval.reports.text import printable

_IN_POINTS = ("ap", "ap_change", "ap_change_low", "ap_change_high", "map50")


@dataclass(frozen=True)
class Row:
    """Accuracy is in fractions, and None is unknown."""

    model: str
    size: str
    precision: str | None
    device: str
    host: str
    backend: str
    simulated: bool
    dataset: str
    batch: int | None
    verdict: str | None
    ap: float | None
    ap_change: float | None
    ap_change_low: float | None
    ap_change_high: float | None
    map50: float | None
    p50_ms: float | None
    p99_ms: float | None
    throughput: float | None
    file_mb: float | None
    folder: str
    reference: str | None
    reasons: str
    warnings: str


def to_row(entry: Entry) -> Row:
    record, bench = entry.record, entry.bench
    change = entry.comparison.delta.ap if entry.comparison else None
    return Row(
        model=entry.model,
        size=entry.size,
        precision=entry.precision,
        device=entry.board.model,
        host=entry.board.host,
        backend=entry.backend,
        simulated=entry.simulated,
        dataset=entry.dataset,
        batch=bench.model.batch if bench else None,
        verdict=entry.verdict,
        ap=entry.ap,
        ap_change=change.value if change else None,
        ap_change_low=change.low if change else None,
        ap_change_high=change.high if change else None,
        map50=record.metrics.yolov5.map50 if record and record.metrics.yolov5 else None,
        p50_ms=bench.latency_ms.p50 if bench else None,
        p99_ms=bench.latency_ms.p99 if bench else None,
        throughput=bench.throughput if bench else None,
        file_mb=record.model_bytes / 1e6 if record and record.model_bytes else None,
        folder=entry.folder,
        reference=str(entry.reference.folder) if entry.reference else None,
        reasons=" ".join(entry.reasons),
        warnings=" ".join(entry.warnings),
    )


def to_csv(rows: Sequence[Row]) -> str:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return round(value, 6) if isinstance(value, float) else value
        # A spreadsheet would run these as formulas, also after a semicolon where that separates.
        return re.sub(r"(^|;)(?=[\s\"]*[=+@-])", r"\1'", printable(value))

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Row))
    writer.writerows(map(cell, astuple(row)) for row in rows)
    return text.getvalue()


def to_markdown(rows: Sequence[Row], notes: Sequence[str]) -> str:
    def cell(name: str, value: object) -> str:
        if isinstance(value, float):
            return f"{value * (100 if name in _IN_POINTS else 1):.2f}"
        return "" if value is None else _escaped(str(value))

    names = [field.name for field in fields(Row)]
    lines = [names, ["---"] * len(names), *(list(map(cell, names, astuple(row))) for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return "\n".join([table, "Accuracy is in points.\n", *(f"{_escaped(n)}\n" for n in notes)])


def _escaped(text: str) -> str:
    plain = re.sub(r"[\\`*_\[\]|~$!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text))
    return html.escape(plain, quote=False)
