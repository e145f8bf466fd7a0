"""The page's sections on accuracy: what changed, each class, the curves and the worse images."""

from trteval.reports.document import (
    Axis,
    Blocks,
    Chart,
    Columns,
    Gallery,
    Heading,
    ImagePair,
    Line,
    Outline,
    Span,
    note,
)
from trteval.reports.overview.details import Details
from trteval.reports.overview.entries import Entry
from trteval.reports.overview.gallery import Box, Shown, WorseImages
from trteval.reports.overview.overview import Overview
from trteval.reports.present.comparison import (
    accuracy_table,
    agreement_table,
    class_change_table,
    compared_data,
    compared_thresholds,
    operating_table,
    slice_table,
)
from trteval.reports.present.figures import class_table, deployed_table, gap_table, run_slice_table
from trteval.reports.present.page.parts import heading
from trteval.system.text import count, simulated_mark

_CLASSES = 12  # that are in view, unless a run is the report's only one


def changes(overview: Overview, details: Details) -> Blocks:
    if not details.compared:
        return
    text = "Red marks an interval that is wholly a loss."
    if (shown := len(details.compared)) < details.comparisons:
        text += f" These are the {shown} comparisons of most concern, of {details.comparisons}."
    yield note(text)
    for entry, comparison in details.compared:
        yield heading(overview, entry)
        if entry.record and entry.record.int8:
            yield note(str(entry.record.int8))
        yield note(f"On {compared_data(comparison)}.")
        overall = [accuracy_table(comparison, ""), agreement_table(comparison, "")]
        yield Columns([overall, [class_change_table(comparison.delta.per_class, "", _CLASSES)]])


def slices(overview: Overview, _: Details) -> Blocks:
    for entry in overview.entries:
        if entry.comparison and entry.comparison.slices:
            yield from (heading(overview, entry), slice_table(entry.comparison, ""))
        elif entry.record and entry.record.metrics.slices:
            yield from (heading(overview, entry), run_slice_table(entry.record, ""))


def classes(overview: Overview, details: Details) -> Blocks:
    if details.alone:
        yield note("P, R and F1 are YOLOv5's, at the confidence of its best mean F1.")
    for entry in details.alone:
        assert entry.record
        yield heading(overview, entry)
        yield class_table(entry.record, "", _CLASSES if details.alone[1:] else 100)


def operating_points(overview: Overview, details: Details) -> Blocks:
    tables = [
        (entry, f"Judged with {compared_thresholds(one)}.", operating_table(one, "", _CLASSES))
        for entry, one in details.compared
    ]
    tables += [
        (entry, f"At {entry.thresholds}.", deployed_table(entry.record, "", _CLASSES))
        for entry in details.alone
        if entry.record
    ]
    if any(table.rows for *_, table in tables):
        yield note(
            "Each class as the application sees it: at its own confidence and NMS, and at IoU 0.5. "
            "Precision and recall are in per cent. FP is a false positive."
        )
    for entry, thresholds, table in tables:
        if table.rows:
            yield from (heading(overview, entry), note(thresholds), table)


def curves(_: Overview, details: Details) -> Blocks:
    if details.curves:
        yield note("COCO's curve at IoU 0.5, as the mean of the classes.")
    for title, own in details.curves:
        yield Chart(
            "pr",
            title,
            Axis("Recall", [0, 100]),
            Axis("Precision", [0, 100]),
            lines=[Line(n, list(enumerate(100 * curve))) for n, (_, curve) in enumerate(own)],
            keys=[
                (n, one.label + simulated_mark(one.first.simulated))
                for n, (one, _) in enumerate(own)
            ],
            small=True,
        )


def galleries(overview: Overview, details: Details) -> Blocks:
    if details.galleries:
        yield note("The detections as deployed, with the worst image first.")
    for entry, worse in details.galleries:
        yield heading(overview, entry)
        yield note(_gallery_note(entry, worse))
        yield Gallery(list(map(_image_pair, worse.images)), shown=2)


def _gallery_note(entry: Entry, worse: WorseImages) -> str:
    assert entry.comparison and entry.record
    images = f"{count(len(worse.images), 'image')} of {entry.comparison.images:,}"
    text = f"{images} {'got worse' if entry.record.labelled else 'changed'}"
    text += ", and all are listed." if worse.images[1:] else "."
    if worse.images[worse.sought :]:
        text += f" To keep the page small, only the first {worse.sought} have pictures."
    if worse.missing:
        text += (
            f" The gallery lacks {count(worse.missing, 'picture')} that could not be found. Name "
            "their folder with --images."
        )
    return text


def _image_pair(shown: Shown) -> ImagePair:
    def outline(box: Box) -> Outline:
        text = f"{box.name} {box.score:.2f}: {box.change}" if box.change else ""
        return Outline((box.xywh * shown.scale).round().tolist(), text)

    reference, candidate = (list(map(outline, boxes)) for boxes in shown.sides)
    return ImagePair(
        title=f"{shown.image.file}: {shown.image}",
        thumbnail=shown.thumbnail,
        labels=list(map(Outline, (shown.labels * shown.scale).round().tolist())),
        sides={"Reference": reference, "Candidate": candidate},
    )


def gaps(overview: Overview, _: Details) -> Blocks:
    for entry in (one.first for one in overview.configurations):
        if entry.gap:
            name = entry.label + simulated_mark(entry.simulated)
            yield Heading([f"{name} ", Span(f"on {entry.dataset}", "soft")])
            yield gap_table(entry.gap, "", with_bars=True)
