"""An explanation's sentences and rows, for the terminal and the report."""

from trteval.causes.case import Cause
from trteval.causes.explanation import Explanation
from trteval.metrics.tide import KINDS

ERRORS_TITLE = "What each kind of error costs, in AP50 points"
LAYERS_TITLE = "The INT8 layers that do the most harm"


def cause_title(cause: Cause) -> str:
    if cause.recovered is None or cause.name == "score-shift":
        return cause.name
    return f"{cause.name}: undoing it recovers {cause.recovered * 100:.2f} AP points"


def causes_note(result: Explanation) -> str:
    """What it means that no fault was found."""
    if any(cause.name != "score-shift" for cause in result.causes):
        return ""
    note = f"No {'other ' if result.causes else ''}fault was found in the boxes, the classes"
    note += ", the thresholds or the input." if result.model else " or the thresholds."
    if result.candidate.precision in ("fp16", "int8"):
        return (
            f"{note} What is left is most likely {result.candidate.precision.upper()}'s rounding."
        )
    if result.model:
        return note
    return f"{note} To try the usual input mistakes too, run trteval explain with --model."


def error_rows(result: Explanation) -> list[dict[str, str]]:
    return [
        {
            "Error": kind,
            "Reference": f"{cost.reference * 100:.2f}",
            "Candidate": f"{cost.candidate * 100:.2f}",
            "Change": f"{cost.change * 100:+.2f}",
            "Meaning": KINDS[kind],
        }
        for kind, cost in (result.errors or {}).items()
    ]


def layer_rows(result: Explanation) -> list[dict[str, str]]:
    return [
        {"Layer": one.name, "Harm": f"{one.harm_share:.1%}", "Work": f"{one.work_share:.1%}"}
        for one in result.layers
    ]
