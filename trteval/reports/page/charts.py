"""Lay out the report's charts. The template draws them, so that every name stays text."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from trteval.acceptance.rungs import Ladder, Rung
from trteval.summary.configurations import Configuration, grouped, pareto_front
from trteval.system.text import label, simulated_mark

WIDTH, HEIGHT = 900, 440
LEFT, RIGHT, TOP, BOTTOM = 56, WIDTH - 16, 14, HEIGHT - 46
_POINTS_IN_ONE_CHART = 12
_CHARACTER_WIDTH, _LINE_HEIGHT, _MARKER = 6.7, 14, 6
_CURVES_IN_ONE_CHART = 6
_Box = tuple[float, float, float, float]


class Point(NamedTuple):
    """`text_at` is the left end of its label's baseline. A `far` label gets a line to the point."""

    subject: Configuration | Rung
    colour: int
    x: float
    y: float
    text: str
    text_at: tuple[float, float]
    far: tuple[float, float] | None


@dataclass(frozen=True)
class Scatter:
    title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    devices: list[tuple[int, str]]
    fronts: list[tuple[int, str]]
    points: list[Point]
    budget_x: float | None


@dataclass(frozen=True)
class Curves:
    title: str
    lines: list[tuple[str, str]]  # a name, and the points of a polyline in a square of side 100


class _Axis:
    def __init__(self, values: Sequence[float], start: float, end: float, log: bool) -> None:
        self._start, self._end = start, end
        self._scale = math.log if log else float
        low, high = self._scale(min(values)), self._scale(max(values))
        room = max(high - low, 0.5 if log else max(abs(high) * 0.02, 0.1)) * 0.12
        self._low, self._high = low - room, high + room
        if log:
            steps = (1, 2, 5) if high - low > 3 else (1, 1.5, 2, 3, 5, 7)
            marks = [step * 10.0**power for power in range(-3, 7) for step in steps]
        else:
            marks = list(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(self._low, self._high))
        inside = (mark for mark in marks if self._low <= self._scale(mark) <= self._high)
        self.ticks = [(self(mark), f"{round(mark, 6):g}") for mark in inside if mark >= 0]

    def __call__(self, value: float) -> float:
        share = (self._scale(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)


def scatters(group: Sequence[Configuration], budget_ms: float | None) -> list[Scatter]:
    """One chart or, with many points, one for each device, on the same axes."""
    times = [one.p99_ms for one in group] + ([budget_ms] if budget_ms else [])
    across = _Axis(times, LEFT, RIGHT, log=max(times) > 4 * min(times) > 0)
    aps = [one.ap * 100 for one in group]
    # At least a point tall, so that noise does not look like a gain.
    up = _Axis([*aps, min(aps) + 1, max(aps) - 1], BOTTOM, TOP, log=False)
    devices = list(enumerate(grouped(group, lambda one: one.device)))
    panels = [devices] if len(group) <= _POINTS_IN_ONE_CHART else [[one] for one in devices]
    charts = []
    for panel in panels:
        members = [
            (n, one, across(one.p99_ms), up(one.ap * 100), _text(one))
            for n, own in panel
            for one in own
        ]
        fronts = [
            (n, " ".join(f"{across(one.p99_ms)},{up(one.ap * 100)}" for one in pareto_front(own)))
            for n, own in panel
        ]
        charts.append(
            Scatter(
                title=f"{group[0].first.dataset}, batch {group[0].batch}",
                x_ticks=across.ticks,
                y_ticks=up.ticks,
                devices=[(n, own[0].device) for n, own in panel],
                fronts=fronts,
                points=_labelled(members),
                budget_x=across(budget_ms) if budget_ms else None,
            )
        )
    return charts


def ladder_chart(ladder: Ladder) -> Scatter | None:
    """Speed-up against the AP lost on the tuning set or, with none, against harm."""
    tuned = any(rung.drop is not None for rung in ladder.rungs)
    scale, title = (100, "Tuning AP lost, points") if tuned else (1000, "Harm x 1,000")
    found = [(rung, rung.drop if tuned else rung.harm) for rung in ladder.rungs]
    if not (losses := [(rung, loss * scale) for rung, loss in found if loss is not None]):
        return None
    across = _Axis([1, *(rung.speed for rung, _ in losses)], LEFT, RIGHT, log=False)
    up = _Axis([0, *(loss for _, loss in losses)], BOTTOM, TOP, log=False)
    points = _labelled(
        [
            (
                0,
                rung,
                across(rung.speed),
                up(loss),
                rung.name + (", chosen" if rung is ladder.chosen else ""),
            )
            for rung, loss in losses
        ]
    )
    return Scatter(title, across.ticks, up.ticks, [], [], points, across(1))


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


def _text(one: Configuration) -> str:
    text = label(one.label, 44) + simulated_mark(one.first.simulated)
    text += f", worst of {len(one.entries)}" if one.entries[1:] else ""
    return text + (", with warnings" if one.warnings else "")


def _labelled(
    members: Sequence[tuple[int, Configuration | Rung, float, float, str]],
) -> list[Point]:
    """Give each label the nearest place that covers the least of the other labels and points."""
    taken = [(x - _MARKER, y - _MARKER, x + _MARKER, y + _MARKER) for *_, x, y, _ in members]
    points = []
    for colour, one, x, y, text in sorted(members, key=lambda member: member[3]):
        width = len(text) * _CHARACTER_WIDTH
        places: list[tuple[int, int, _Box, int, int]] = []
        for shift, gap in itertools.product((0, 1, -1, 2, -2, 3, -3, 4, -4), (10, -10)):
            left = x + gap * (1 + bool(shift)) - width * (gap < 0)
            top = y + (shift * 0.9 - 0.5) * _LINE_HEIGHT
            box = (left, top, left + width, top + _LINE_HEIGHT)
            outside = width * _LINE_HEIGHT - _overlap(box, (LEFT + 2, 0, WIDTH, BOTTOM))
            covered = sum(_overlap(box, other) for other in taken)
            places.append((round(3 * outside + covered), len(places), box, shift, gap))
        *_, box, shift, gap = min(places)
        taken.append(box)
        edge = (round(box[0] if gap > 0 else box[2], 1), round(box[1] + _LINE_HEIGHT / 2, 1))
        text_at = (round(box[0], 1), round(box[3] - 3, 1))
        points.append(Point(one, colour, x, y, text, text_at, edge if shift else None))
    return points


def _overlap(a: _Box, b: _Box) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
