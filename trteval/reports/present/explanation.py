"""An explanation. The causes come last, so that in a terminal they stay on screen."""

from collections.abc import Iterator

from trteval.causes.case import Cause
from trteval.causes.explanation import Explanation
from trteval.estimates import interval
from trteval.metrics.tide import KINDS
from trteval.reports.document import Blocks, Card, Facts, Heading, Paragraph, Span, Table
from trteval.reports.present.comparison import class_change_table, either_simulated, side_line
from trteval.system.text import count

_CLASSES = 10


def explanation_blocks(result: Explanation) -> Blocks:
    simulated = either_simulated(result.reference, result.candidate)
    yield class_change_table(result.classes, simulated, _CLASSES)
    yield error_table(result)
    yield harm_table(result)
    yield Facts(list(_setup(result)))
    yield Heading("Likely causes")
    yield from cause_blocks(result)


def cause_blocks(result: Explanation) -> Blocks:
    for number, cause in enumerate(result.causes, 1):
        facts = Facts([("Evidence", cause.evidence), ("Fix", cause.fix)])
        yield Card(Span(f"{number}. {_cause_title(cause)}", "strong"), [facts])
    if departure := result.departure:
        title = f"A wrong layer: {departure.layer}" if departure.layer else "A fault of the engine"
        builds = [("Builds", str(departure.builds))] if departure.builds else []
        yield Card(Span(title, "strong"), [Facts([("Evidence", departure.detail), *builds])])
    elif all(cause.name == "score-shift" for cause in result.causes):
        yield Paragraph(_no_fault_note(result))
    if result.next_command:
        yield Facts([("Try next", Span(result.next_command, "code"))])


def error_table(result: Explanation) -> Table:
    rows = [
        [
            kind,
            f"{cost.reference * 100:.2f}",
            f"{cost.candidate * 100:.2f}",
            f"{cost.change * 100:+.2f}",
            KINDS[kind],
        ]
        for kind, cost in (result.errors or {}).items()
    ]
    simulated = either_simulated(result.reference, result.candidate)
    title = f"What each kind of error costs, in AP50 points{simulated}"
    return Table(title, ["Error", "Reference", "Candidate", "Change", "Meaning"], rows, (0, -1))


def harm_table(result: Explanation) -> Table:
    rows = [[one.name, f"{one.harm_share:.1%}", f"{one.work_share:.1%}"] for one in result.layers]
    return Table("The INT8 layers that do the most harm", ["Layer", "Harm", "Work"], rows)


def _cause_title(cause: Cause) -> str:
    if cause.recovered is None or cause.name == "score-shift":
        return cause.name
    return f"{cause.name}: undoing it recovers {cause.recovered * 100:.2f} AP points"


def _no_fault_note(result: Explanation) -> str:
    """Say what it means that no fault was found."""
    text = f"No {'other ' if result.causes else ''}fault was found in the boxes, the classes"
    text += ", the thresholds or the input." if result.model else " or the thresholds."
    if (precision := result.candidate.precision) in ("fp16", "int8"):
        return f"{text} What is left is most likely {precision.upper()}'s rounding."
    if result.model:
        return text
    return f"{text} To try the usual input mistakes too, run trteval explain with --model."


def _setup(result: Explanation) -> Iterator[tuple[str, str]]:
    yield "Reference", side_line(result.reference)
    yield "Candidate", side_line(result.candidate)
    images = ("PARTIAL: " if result.partial else "") + count(result.images, "image")
    yield "Data", images + ("" if result.ap else ", unlabelled")
    if result.ap:
        yield "COCO AP", f"changed by {interval(result.ap)} points"
    if worse := result.worse_images:
        shown = "; ".join(f"{one.file} ({one})" for one in worse[:3])
        more = ". --json lists them all." if worse[3:] else ""
        yield "Worse" if result.ap else "Changed", f"{count(len(worse), 'image')}: {shown}{more}"
