"""Lay out the report's charts. The templates draw them, so that every name stays text.

A page without scripts cannot lay a chart out again, so each comes in a wide and a narrow form.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from trteval.acceptance.rungs import Ladder
from trteval.reports.page.placing import Place, place_labels
from trteval.summary.configurations import Configuration, grouped, pareto_front
from trteval.system.text import label, simulated_mark

_POINTS_IN_ONE_CHART = 12
_CHARACTER_WIDTH, _LINE_HEIGHT = 7.1, 14
_CURVES_IN_ONE_CHART = 6


class Frame(NamedTuple):
    """In a `narrow` one, the points have numbers in place of names."""

    width: int
    height: int
    narrow: bool
    left: int = 52
    top: int = 16

    @property
    def right(self) -> int:
        return self.width - 12

    @property
    def bottom(self) -> int:
        return self.height - 44


_FRAMES = Frame(900, 400, narrow=False), Frame(340, 320, narrow=True)


class Point(NamedTuple):
    """`shape` is "dot", "hollow" or "cross"."""

    x: float
    y: float
    text: str
    colour: int
    shape: str


class Axis(NamedTuple):
    """It spans its `values`."""

    title: str
    values: Sequence[float]
    is_log: bool = False


class Layout(NamedTuple):
    """In the frame's pixels. Each point's text is its label here."""

    frame: Frame
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[tuple[int, str]]
    points: list[tuple[Point, Place]]
    rule_x: float | None


@dataclass(frozen=True)
class Scatter:
    """`keys` name the colours, `lines` join points, and `rule` is a named upright line."""

    title: str
    across: Axis
    up: Axis
    points: list[Point]
    keys: Sequence[tuple[int, str]] = ()
    lines: Sequence[tuple[int, list[tuple[float, float]]]] = ()
    rule: tuple[float, str] | None = None

    @property
    def layouts(self) -> list[Layout]:
        return list(map(self._layout, _FRAMES))

    def _layout(self, frame: Frame) -> Layout:
        x = _Scale(self.across, frame.left, frame.right, 4 if frame.narrow else 8)
        y = _Scale(self.up, frame.bottom, frame.top, 7)
        points = [
            one._replace(x=x(one.x), y=y(one.y), text=str(n) if frame.narrow else one.text)
            for n, one in enumerate(self.points, 1)
        ]
        widths = [len(one.text) * _CHARACTER_WIDTH for one in points]
        room = (frame.left + 2, 0, frame.width, frame.bottom)
        places = place_labels([one[:2] for one in points], widths, _LINE_HEIGHT, room, gap=9)
        lines = [(n, " ".join(f"{x(a)},{y(b)}" for a, b in line)) for n, line in self.lines]
        labelled = list(zip(points, places, strict=True))
        return Layout(
            frame, x.ticks, y.ticks, lines, labelled, x(self.rule[0]) if self.rule else None
        )


@dataclass(frozen=True)
class Curves:
    title: str
    lines: list[tuple[str, str]]  # a name, and the points of a polyline in a square of side 100


class _Scale:
    def __init__(self, axis: Axis, start: float, end: float, ticks: int) -> None:
        self._start, self._end = start, end
        self._scale = math.log if axis.is_log else float
        low, high = self._scale(min(axis.values)), self._scale(max(axis.values))
        room = max(high - low, 0.5 if axis.is_log else max(abs(high) * 0.02, 0.1)) * 0.12
        self._low, self._high = low - room, high + room
        if axis.is_log:
            steps = (1, 2, 5) if high - low > 0.4 * ticks else (1, 1.5, 2, 3, 5, 7)
            marks = [step * 10.0**power for power in range(-3, 7) for step in steps]
        else:
            marks = list(MaxNLocator(ticks, steps=[1, 2, 5, 10]).tick_values(self._low, self._high))
        inside = (mark for mark in marks if self._low <= self._scale(mark) <= self._high)
        self.ticks = [(self(mark), f"{round(mark, 6):g}") for mark in inside if mark >= 0]

    def __call__(self, value: float) -> float:
        share = (self._scale(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)


def scatters(group: Sequence[Configuration], budget_ms: float | None) -> list[Scatter]:
    """One chart or, with many points, one for each device, on the same axes."""
    times = [one.p99_ms for one in group] + ([budget_ms] if budget_ms else [])
    is_log = max(times) > 4 * min(times) > 0
    across = Axis("p99 latency, ms" + (" (log scale)" if is_log else ""), times, is_log)
    aps = [one.ap * 100 for one in group]
    # At least a point tall, so that noise does not look like a gain.
    up = Axis("COCO AP, points", [*aps, min(aps) + 1, max(aps) - 1])
    devices = list(enumerate(grouped(group, lambda one: one.device)))
    panels = [devices] if len(group) <= _POINTS_IN_ONE_CHART else [[one] for one in devices]
    return [
        Scatter(
            f"{group[0].first.dataset}, batch {group[0].batch}{group[0].scope_note}",
            across,
            up,
            [_point(one, n) for n, own in panel for one in own],
            [(n, own[0].device) for n, own in panel],
            [(n, [(one.p99_ms, one.ap * 100) for one in pareto_front(own)]) for n, own in panel],
            (budget_ms, "budget") if budget_ms else None,
        )
        for panel in panels
    ]


def ladder_chart(ladder: Ladder) -> Scatter | None:
    """Speed-up against the AP lost on the tuning set or, with none, against harm."""
    tuned, timed = any(r.drop is not None for r in ladder.rungs), ladder.ranked_by == "measurement"
    scale, title = (100, "Tuning AP lost, points") if tuned else (1000, "Harm x 1,000")
    points = [
        Point(
            rung.speed,
            loss * scale,
            rung.name + (", chosen" if rung is ladder.chosen else ""),
            {"chosen": 2, "kept": 0}.get(rung.status, 7),
            "dot" if timed else "hollow",
        )
        for rung in ladder.rungs
        if (loss := rung.drop if tuned else rung.harm) is not None
    ]
    across = Axis(
        "Speed-up over FP16" if timed else "Estimated speed-up over FP16",
        [1, *(one.x for one in points)],
    )
    up = Axis(title, [0, *(one.y for one in points)])
    return Scatter("", across, up, points, rule=(1, "FP16")) if points else None


def pr_charts(found: Sequence[Configuration]) -> list[Curves]:
    """A chart for each model, size and device, so that precisions lie over each other."""

    def key(one: Configuration) -> tuple[object, ...]:
        return (one.first.model, one.first.size, one.device, one.first.scoring)

    labelled = [one for one in found if one.first.ap is not None]
    few = len(labelled) <= _CURVES_IN_ONE_CHART and len({o.first.scoring for o in labelled}) == 1
    charts = []
    for group in [labelled] if few else grouped(labelled, key):
        lines = []
        for one in group[:_CURVES_IN_ONE_CHART]:
            curve = np.round(100 - 100 * one.first.pr_curve(), 1).tolist()
            name = one.label + simulated_mark(one.first.simulated)
            lines.append((name, " ".join(f"{x},{y}" for x, y in enumerate(curve))))
        charts.append(Curves(group[0].first.dataset if few else group[0].device, lines))
    return charts


def _point(one: Configuration, colour: int) -> Point:
    text = label(one.label, 44) + simulated_mark(one.first.simulated)
    text += f", worst of {len(one.entries)}" if one.entries[1:] else ""
    text += ", with warnings" if one.warnings else ""
    shape = "cross" if one.failed else "hollow" if one.first.simulated else "dot"
    return Point(one.p99_ms, one.ap * 100, text, colour, shape)
