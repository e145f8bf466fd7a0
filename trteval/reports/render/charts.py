"""Draw a chart as SVG for a page. Its names stay text, and its colours follow the page's theme."""

import io
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from xml.etree import ElementTree

import matplotlib.style
import textalloc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from trteval.reports.document import Chart, Point
from trteval.system.text import printable

_SIZES = {"wide": (900, 400), "narrow": (340, 320), "small": (300, 236)}
_MARGINS = {"left": 56, "right": 12, "top": 18, "bottom": 44}
_PALETTE = ["#2484cc", "#d9730d", "#16a07c", "#a862bd", "#d04c6a", "#6dbbe3", "#9c8a24", "#9aa3ad"]
# Each is drawn in the light theme's colour, which is then replaced by the page's variable.
_INK, _SOFT, _LINE, _PAPER, _FAIL = "#1b2430", "#566170", "#d9dee5", "#ffffff", "#b3261e"
_VARIABLES = {_INK: "ink", _SOFT: "soft", _LINE: "line", _PAPER: "paper", _FAIL: "fail"}
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 11,
    "text.parse_math": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _SOFT,
    "grid.color": _LINE,
    "axes.edgecolor": _LINE,
    "xtick.color": _LINE,
    "ytick.color": _LINE,
    "xtick.labelcolor": _SOFT,
    "ytick.labelcolor": _SOFT,
}


@contextmanager
def own_style() -> Iterator[None]:
    """Draw in trteval's style, whatever the user's own settings for matplotlib are."""
    salt = {"svg.hashsalt": uuid.uuid4().hex}  # no two drawings in a page may share an id
    with matplotlib.style.context(["default", _STYLE, salt]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        yield


def draw(chart: Chart, form: str) -> str:
    """Draw the "wide", "narrow" or "small" form. A narrow one numbers its points."""
    width, height = _SIZES[form]
    with own_style():
        figure = Figure((width / 72, height / 72), dpi=72)
        left, right, top, bottom = _MARGINS.values()
        box = left / width, bottom / height, 1 - (left + right) / width, 1 - (top + bottom) / height
        axes = figure.add_axes(box)
        _draw_axes(axes, chart)
        for line in (line for line in chart.lines if line.points):
            axes.plot(*zip(*line.points, strict=True), color=_colour(line.colour), alpha=0.7)
        for number, point in enumerate(chart.points):
            _draw_point(axes, point, f"point-{number}")
        if chart.points:
            _draw_labels(axes, chart, numbered=form == "narrow")
        figure.savefig(svg := io.StringIO(), format="svg", transparent=True)
    return _for_the_page(svg.getvalue(), chart, form)


def _draw_axes(axes: Axes, chart: Chart) -> None:
    axes.set(xlabel=chart.across.title, ylabel=chart.up.title)
    if chart.across.is_log:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 6):g}"))
    axes.update_datalim([(end(chart.across.values), end(chart.up.values)) for end in (min, max)])
    axes.margins(0 if chart.small else 0.12)
    axes.autoscale_view()
    axes.set_autoscale_on(False)
    if chart.rule:
        place, name = chart.rule
        axes.axvline(place, color=_INK, linestyle="--", linewidth=1)
        axes.text(place, 1.01, name, transform=axes.get_xaxis_transform(), ha="center", color=_SOFT)


def _draw_point(axes: Axes, point: Point, name: str) -> None:
    colour = _FAIL if point.shape == "cross" else _colour(point.colour)
    axes.plot(
        point.x,
        point.y,
        marker="x" if point.shape == "cross" else "o",
        markersize=9,
        markeredgewidth=2,
        markerfacecolor=_PAPER if point.shape == "hollow" else colour,
        color=colour,
        gid=name,
    )


def _draw_labels(axes: Axes, chart: Chart, numbered: bool) -> None:
    xs = [point.x for point in chart.points]
    ys = [point.y for point in chart.points]
    names = [str(n) if numbered else printable(one.text) for n, one in enumerate(chart.points, 1)]
    *_, texts, _ = textalloc.allocate(
        axes,
        xs,
        ys,
        names,
        x_scatter=xs,
        y_scatter=ys,
        textsize=11,
        textcolor=_INK,
        linecolor=_SOFT,
        linewidth=0.6,
        margin=0.004,
        min_distance=0.02,
        max_distance=0.4,
        nbr_candidates=600,
    )
    for number, text in enumerate(texts):
        cast(Text, text).set_gid(f"label-{number}")


def _colour(number: int) -> str:
    return _PALETTE[number % len(_PALETTE)]


def _for_the_page(svg: str, chart: Chart, form: str) -> str:
    """Turn matplotlib's file into an element that scales with the page and takes its theme."""
    root = ElementTree.fromstring(svg)
    for element in list(root.iter()):
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        element[:] = [one for one in element if not one.tag.endswith(("}metadata", "}style"))]
        for colour, variable in _VARIABLES.items() if "style" in element.attrib else ():
            element.set("style", element.attrib["style"].replace(colour, f"var(--{variable})"))
    for group in root.iter("g"):
        kind, _, number = group.attrib.pop("id", "").partition("-")
        if kind in ("point", "label"):
            point = chart.points[int(number)]
            group.set("class", f"{kind} {point.shape}")
            title = f"{point.text}: {point.y:.2f} at {point.x:.2f}"
            ElementTree.SubElement(group, "title").text = printable(title)
    root.attrib = {
        "class": form if form == "narrow" else f"{form} {chart.name}",
        "viewBox": root.attrib["viewBox"],
        "role": "img",
        "aria-label": f"{chart.up.title} against {chart.across.title}",
    }
    return ElementTree.tostring(root, "unicode")
