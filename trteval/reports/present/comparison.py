"""A comparison. The verdict comes last, so that in a terminal it stays on screen."""

from collections.abc import Mapping, Sequence

from trteval.estimates import Change, interval
from trteval.metrics.caps import cap_words
from trteval.reports.document import Blocks, Cell, Facts, Lines, Paragraph, Span, Table, status
from trteval.reports.present.parts import value_and_interval
from trteval.run.record import scope_words
from trteval.system.text import count, simulated_mark
from trteval.verdict.accuracy import ClassChange
from trteval.verdict.checks import overall
from trteval.verdict.comparison import Comparison, Regression, Side, check_lines

_CLASSES = 15
_CHANGE_HEADERS = ("Reference", "Candidate", "Change", "Interval")


def comparison_blocks(result: Comparison) -> Blocks:
    simulated = either_simulated(result.reference, result.candidate)
    classes = result.delta.per_class
    yield class_change_table(classes, simulated, _CLASSES)
    yield operating_table(result, simulated, _CLASSES)
    yield accuracy_table(result, simulated)
    yield agreement_table(result, simulated)
    yield slice_table(result, simulated)
    labels = "" if classes else ", unlabelled: agreement is no measure of accuracy"
    yield Facts(
        [
            ("Reference", side_line(result.reference)),
            ("Candidate", side_line(result.candidate)),
            ("Data", compared_data(result) + labels),
            ("Deployed", compared_thresholds(result)),
            ("Rule", result.rule),
        ]
    )
    if result.verdict is None:
        option = "--max-drop or --limits" if result.delta.ap else "--limits"
        yield Paragraph(f"No verdict, since there is not a limit. Give {option}.")
        return
    yield Facts([(status(one.status), Lines([*check_lines(one, result)])) for one in result.checks])
    partial = ", partial" if result.partial else ""
    remarks = simulated + partial + for_classes(result.scope)
    yield Paragraph([Span("Verdict: ", "strong"), status(result.verdict), remarks])


def for_classes(scope: Sequence[str]) -> str:
    """Say what follows a verdict on only some classes."""
    return f", for {scope_words(scope)}" if scope else ""


def either_simulated(reference: Side, candidate: Side) -> str:
    return simulated_mark(reference.simulated or candidate.simulated)


def side_line(side: Side) -> str:
    precision = side.precision and side.precision.upper()
    return ", ".join(filter(None, [side.folder, side.name, precision, side.backend]))


def compared_data(comparison: Comparison) -> str:
    text = count(comparison.images, "image")
    if comparison.partial:
        text = f"PARTIAL: the {text} that both runs have"
    return f"{text}, in {comparison.views} views each" if comparison.views > 1 else text


def compared_thresholds(comparison: Comparison) -> str:
    first = comparison.reference.thresholds.describe(comparison.deployed)
    second = comparison.candidate.thresholds.describe(comparison.deployed)
    return first if first == second else f"the reference at {first}. The candidate at {second}"


def class_change_table(classes: Sequence[ClassChange], simulated: str, shown: int) -> Table:
    return Table(
        f"COCO AP by class, the surest loss first{simulated}",
        ["Class", "Labels", *_CHANGE_HEADERS],
        [[row.name, f"{row.labels:,}", *_change_cells(row.ap)] for row in classes],
        shown=shown,
    )


def operating_table(comparison: Comparison, simulated: str, shown: int) -> Table:
    """List each class as deployed: those with limits or a sure loss, and then the commonest."""
    named = {check.subject for check in comparison.checks}

    def rank(row: ClassChange) -> tuple[bool, bool, int]:
        has_lost = any(one and one.high < 0 for one in (row.recall, row.precision))
        return row.name not in named, not has_lost, -row.labels

    classes = sorted(comparison.delta.per_class, key=rank)
    rows = [
        [
            one.name,
            *_from_and_to(one.recall),
            *_from_and_to(one.precision),
            *_from_and_to(one.false_positives_per_image, scale=1, digits=2),
        ]
        for one in classes
        if one.recall
    ]
    headers = ["Class", "Recall", "Change", "Precision", "Change", "FP/image", "Change"]
    return Table(f"As deployed, by class{simulated}", headers, rows, shown=shown)


def accuracy_table(comparison: Comparison, simulated: str) -> Table:
    delta = comparison.delta
    changes = {
        f"COCO AP{cap_words(delta.ap_cap)}": delta.ap,
        "AP, small objects": delta.ap_small,
        "AP, medium objects": delta.ap_medium,
        "AP, large objects": delta.ap_large,
        "Precision as deployed": delta.precision,
        "Recall as deployed": delta.recall,
        "False positives per 100 images": delta.false_positives_per_image,
    }
    note = ""
    if comparison.views > 1 and comparison.untouched:
        note = (
            f"The changes are over all {comparison.views} views. The reference's and the "
            "candidate's figures are of the untouched images, where COCO AP changed by "
            f"{interval(comparison.untouched)}."
        )
    rows = [[name, *_change_cells(change)] for name, change in changes.items() if change]
    return Table(f"Accuracy, in points{simulated}", ["", *_CHANGE_HEADERS], rows, note=note)


def slice_table(comparison: Comparison, simulated: str, whose: str = "") -> Table:
    rows: list[dict[str, Cell]] = []
    for one in comparison.slices:
        verdict = overall(check for check in comparison.checks if check.slice == one.name)
        row: dict[str, Cell] = {
            "Slice": one.name,
            "Verdict": status(verdict) if verdict else "",
            "Images": f"{one.images:,}",
            "Labels": f"{one.labels:,}" if comparison.delta.ap else "",
        }
        delta = one.delta
        changes = {"COCO AP": delta.ap, "Recall": delta.recall, "Precision": delta.precision}
        for name, change in changes.items():
            if change:
                level, with_interval = _from_and_to(change)
                row[name] = Lines([level, with_interval])
        if one.agreement.lost and not comparison.delta.ap:
            row["Objects lost, %"] = interval(one.agreement.lost, signed=False)
        rows.append(row)
    return Table.of(f"{whose}By slice, from the reference to the candidate{simulated}", rows)


def baseline_table(candidates: Mapping[str, Regression]) -> Table:
    rows: list[dict[str, Cell]] = []
    for name, found in candidates.items():
        if ap := found.delta.ap:
            shares = found.model_share, found.precision_share
            model, precision = ("" if one is None else f"{one * 100:+.2f}" for one in shares)
            rows.append(
                {
                    "Name": name,
                    "Baseline": f"{ap.reference * 100:.2f}",
                    "COCO AP": f"{ap.candidate * 100:.2f}",
                    "Change": interval(ap),
                    "From the model": model,
                    "From the precision": precision,
                }
            )
    files = {f"{one.file.name} of {one.source}" for one in candidates.values()}
    return Table.of(f"Against the baseline, {', '.join(files)}", rows)


def agreement_table(comparison: Comparison, simulated: str) -> Table:
    agreement = comparison.agreement
    faded = f"; {agreement.faded:,} are still found at a lower score" if agreement.faded else ""
    figures = [
        ("Lost", agreement.lost, False, f"% of the reference's objects{faded}"),
        ("New", agreement.new, False, "% of that number"),
        ("Reclassified", agreement.reclassified, False, "% of that number"),
        ("Box drift", agreement.box_drift, False, "mean of 100 - IoU in %"),
        ("Score drift", agreement.score_drift, True, "mean change in confidence, in points"),
    ]
    rows: list[list[Cell]] = [
        [name, *value_and_interval(found, signed), Span(unit, "soft")]
        for name, found, signed, unit in figures
        if found
    ]
    objects = count(agreement.objects, "deployed detection")
    title = f"Agreement with the reference's {objects}{simulated}"
    return Table(title, ["", "Value", "Interval", ""], rows, words=(0, -1))


def _change_cells(change: Change) -> list[Cell]:
    style = "fail" if change.has_interval and change.high < 0 else ""
    levels = (f"{level * 100:.2f}" for level in (change.reference, change.candidate))
    return [*levels, *(Span(text, style) for text in value_and_interval(change))]


def _from_and_to(change: Change | None, scale: int = 100, digits: int = 1) -> list[str]:
    if change is None:
        return ["n/a", ""]
    levels = (f"{level * scale:.{digits}f}" for level in (change.reference, change.candidate))
    return [" to ".join(levels), interval(change, scale=scale, digits=digits)]
