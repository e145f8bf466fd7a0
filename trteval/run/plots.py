"""The PR, P, R and F1 curves and the confusion matrix, as PNG files."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trteval.boxes import Ints
from trteval.metrics import confusion
from trteval.metrics.yolov5 import CURVE_AXIS, Curves
from trteval.system.text import label, points

_NAMED_CURVES = 10  # the most frequent classes get a colour and a place in the legend
_MATRIX_CLASSES = 100  # beyond this many, no name could be read
_COUNTED_CELLS = 30


def plot_curves(curves: Curves, names: Sequence[str], caption: str, folder: Path) -> None:
    named = np.argsort(-curves.labels, kind="stable")[:_NAMED_CURVES].tolist()
    peak = curves.peak
    kinds = {
        "pr": ("Recall", "Precision", curves.precision_by_recall),
        "p": ("Confidence", "Precision", curves.precision),
        "r": ("Confidence", "Recall", curves.recall),
        "f1": ("Confidence", "F1", curves.f1),
    }
    for kind, (across, up, rows) in kinds.items():
        figures = curves.ap[:, 0] if kind == "pr" else rows[:, peak]
        legend = "mAP50" if kind == "pr" else f"{up} at confidence {CURVE_AXIS[peak]:.3f}"
        title = f"{up} against {across.lower()}, at IoU 0.5"
        with _axes(folder / f"{kind}_curve.png", (8.5, 5.5), title, caption) as axes:
            others = axes.plot(CURVE_AXIS, np.delete(rows, named, 0).T, color="0.85", linewidth=0.6)
            lines = axes.plot(CURVE_AXIS, rows[named].T, linewidth=1.1)
            mean = axes.plot(CURVE_AXIS, rows.mean(0), color="black", linewidth=2.6)
            texts = [f"all classes  {points(figures.mean())}"]
            texts += [f"{label(names[curves.class_id[i]])}  {points(figures[i])}" for i in named]
            texts += [f"{len(others)} rarer classes"] if others else []
            if kind != "pr":
                axes.axvline(CURVE_AXIS[peak], color="black", linewidth=0.8, linestyle=":")
            axes.legend(
                [*mean, *lines, *others[:1]],
                texts,
                title=legend,
                alignment="left",
                loc="upper left",
                bbox_to_anchor=(1.01, 1),
                frameon=False,
            )
            axes.set(xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1.01))
            axes.spines[["top", "right"]].set_visible(False)


def plot_confusion(matrix: Ints, names: Sequence[str], caption: str, path: Path) -> None:
    """Colour gives each cell's share of its true class. Classes that never occur are left out."""
    occurrences = (matrix.sum(0) + matrix.sum(1))[:-1]
    busiest = np.argsort(-occurrences, kind="stable")[:_MATRIX_CLASSES]
    shown = [*sorted(busiest[occurrences[busiest] > 0].tolist()), len(names)]
    counts = matrix[np.ix_(shown, shown)]
    shares = np.ma.masked_equal(counts / np.maximum(matrix.sum(0)[shown], 1), 0)
    texts = [*(label(names[index]) for index in shown[:-1]), "background"]
    side = float(np.clip(0.3 * len(shown) + 2.5, 6.5, 13))
    title = f"Confusion above confidence {confusion.CONF} and IoU {confusion.IOU}"
    if np.count_nonzero(occurrences) > _MATRIX_CLASSES:
        title += f", the {_MATRIX_CLASSES} most frequent classes"
    with _axes(path, (side + 1, side), title, caption) as axes:
        # The scale starts below zero, so that a single mistake is still visible against white.
        image = axes.imshow(shares, cmap="Blues", vmin=-0.15, vmax=1, interpolation="nearest")
        bar = axes.figure.colorbar(image, ax=axes, label="Share of the true class", shrink=0.6)
        bar.ax.set_ylim(0, 1)
        size = 9 if len(shown) <= _COUNTED_CELLS else 7
        axes.set_xticks(range(len(shown)), texts, rotation=90, fontsize=size)
        axes.set_yticks(range(len(shown)), texts, fontsize=size)
        axes.set(xlabel="True", ylabel="Predicted")
        for row, column in np.argwhere(counts).tolist() if len(shown) <= _COUNTED_CELLS else []:
            colour = "white" if shares[row, column] > 0.5 else "black"
            cell = str(counts[row, column])
            axes.text(column, row, cell, color=colour, ha="center", va="center", fontsize=8)


@contextmanager
def _axes(path: Path, inches: tuple[float, float], title: str, caption: str) -> Iterator[Axes]:
    # Do not read a dollar sign in a name as a formula, nor warn of glyphs that the font lacks.
    plain = matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})
    with plain, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(inches, dpi=120, layout="constrained")
        figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
        axes = figure.add_subplot()
        axes.set_title(label(caption, 90), loc="left", fontsize=9, color="0.35")
        yield axes
        figure.savefig(path)
