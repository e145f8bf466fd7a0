"""An explanation as terminal text, with the causes last."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from trteval.causes.explanation import Explanation
from trteval.cli.views.comparison import class_table, side_line
from trteval.cli.views.parts import facts, rows_table, spaced
from trteval.reports import diagnosis
from trteval.system.text import count, printable, simulated_mark
from trteval.verdict.checks import interval

_SHOWN = 5


def explanation_view(result: Explanation) -> RenderableType:
    simulated = simulated_mark(result.reference.simulated or result.candidate.simulated)
    parts = [class_table(result.classes, simulated, 2 * _SHOWN)] if result.classes else []
    if result.errors:
        parts.append(
            rows_table(diagnosis.ERRORS_TITLE + simulated, diagnosis.error_rows(result), 1)
        )
    if result.layers:
        parts.append(rows_table(diagnosis.LAYERS_TITLE, diagnosis.layer_rows(result)))
    return spaced(*parts, facts(_setup(result)), causes_view(result))


def causes_view(result: Explanation, whose: str = "") -> RenderableType:
    parts: list[RenderableType] = [Text(printable(f"Likely causes{whose}"), "bold cyan")]
    for number, cause in enumerate(result.causes, 1):
        parts.append(Text(f"{number}. {diagnosis.cause_title(cause)}", "bold"))
        parts.append(facts([("  Evidence", cause.evidence), ("  Fix", cause.fix)]))
    parts += [Text(note)] if (note := diagnosis.causes_note(result)) else []
    if result.next_command:
        parts.append(facts([("Try next", result.next_command)]))
    return Group(*parts)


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
