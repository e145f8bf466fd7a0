"""One row for each board of a kind, with whatever sets a board apart from the rest."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trteval.reports.overview.configurations import Configuration, grouped
from trteval.reports.overview.entries import Entry
from trteval.run.bench import Board

FLEET = 3  # the fewest boards among which one can be an outlier
_DEVIATIONS = 3.5 * 1.4826  # median absolute deviations, as 3.5 standard ones
_LEAST_LATENCY_SHARE, _LEAST_AP = 0.1, 0.003


@dataclass(frozen=True)
class BoardRow:
    """`cells` follow the fleet's columns. `marks` say why the board is an outlier."""

    board: Board
    cells: list[Entry | None]
    marks: list[str]


@dataclass(frozen=True)
class Fleet:
    device: str
    columns: list[Configuration]
    rows: list[BoardRow]


def fleets(entries: Sequence[Entry], found: Sequence[Configuration]) -> list[Fleet]:
    result = []
    for of_kind in grouped(entries, lambda entry: entry.board.model):
        boards = grouped(of_kind, _identity)
        device = of_kind[0].board.model
        columns = [one for one in found if one.device == device and len(one.entries) > 1]
        if len(boards) < FLEET or not columns:
            continue
        usual_mode = Counter(own[0].board.power_mode for own in boards).most_common(1)[0][0]
        rows = []
        for own in boards:
            cells = [next((e for e in own if e in column.entries), None) for column in columns]
            marks = [m for pair in zip(cells, columns, strict=True) for m in _odd_figures(*pair)]
            rows.append(BoardRow(own[0].board, cells, [*_odd_state(own, usual_mode), *marks]))
        rows.sort(key=lambda row: (not row.marks, row.board.host))
        result.append(Fleet(device, columns, rows))
    return result


def _identity(entry: Entry) -> tuple[str, str | None]:
    return entry.board.host, entry.board.serial


def _odd_state(own: list[Entry], usual_mode: str | None) -> Iterator[str]:
    if (mode := own[0].board.power_mode) != usual_mode:
        yield f"power mode {mode or 'unknown'}, where most have {usual_mode or 'unknown'}"
    if causes := {c for e in own if e.bench for c in e.bench.sensors.throttling or ()}:
        yield f"throttled: {', '.join(sorted(causes))}"
    yield from (f"{entry.label} had an error" for entry in own if entry.verdict == "error")


def _odd_figures(entry: Entry | None, column: Configuration) -> Iterator[str]:
    if entry is None or len(column.entries) < FLEET:
        return
    if entry.bench and not entry.simulated:
        for name in ("p50", "p99"):
            times = [getattr(e.bench.latency_ms, name) for e in column.entries if e.bench]
            middle = statistics.median(times)
            gap = getattr(entry.bench.latency_ms, name) - middle
            if _stands_out(gap, times, _LEAST_LATENCY_SHARE * middle):
                yield f"{column.label}: {name} is {gap / middle:+.0%} from the median"
                break
    if entry.ap is not None:
        aps = [e.ap or 0 for e in column.entries]
        if _stands_out(gap := entry.ap - statistics.median(aps), aps, _LEAST_AP):
            yield f"{column.label}: AP is {gap * 100:+.1f} from the median"


def _stands_out(gap: float, values: list[float], least: float) -> bool:
    middle = statistics.median(values)
    spread = statistics.median(abs(value - middle) for value in values)
    return abs(gap) > max(_DEVIATIONS * spread, least)
