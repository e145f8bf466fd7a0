"""A run's metrics as tables, in points."""

import itertools

from trteval.metrics import yolov3
from trteval.metrics.coco.figures import CocoMetrics
from trteval.metrics.gap import RULES, Gap
from trteval.reports.document import Bar, Blocks, Cell, Segment, Span, Table, note
from trteval.run.record import RunRecord
from trteval.system.text import points

_WIDE_GAP = 0.01
_YOLOV5 = {"P": "precision", "R": "recall", "F1": "f1", "mAP50": "map50", "mAP50-95": "map"}
_YOLOV3 = {header: key for header, key in _YOLOV5.items() if key != "f1"}
_CLASS_COLUMNS = {
    "yolov5": _YOLOV5,
    "coco": {"COCO AP": "ap"},
    "voc": {"VOC AP": "ap"},
    "voc07": {"VOC07 AP": "ap"},
    "yolov3": {"v3 mAP": "map"},
}


def class_table(record: RunRecord, simulated: str, shown: int | None = None) -> Table:
    """List each labelled class's figures. The second column shows how the classes were paired."""
    source = {pair.category_id: pair.model_class for pair in record.class_map}
    classes = [one for one in record.data.classes if one.labels]
    rows = [
        {
            "Class": one.name,
            "Model:id" if record.model else "File:id": f"{source.get(one.id, '-')}:{one.id}",
            "Labels": f"{one.labels:,}",
        }
        for one in classes
    ]
    for protocol, columns in _CLASS_COLUMNS.items():
        if not (metrics := getattr(record.metrics, protocol)):
            continue
        waiting = list(metrics.per_class)  # VOC has none for a class that is all difficult
        for one, row in zip(classes, rows, strict=True):
            found = waiting.pop(0) if waiting and waiting[0].name == one.name else None
            row |= {header: points(getattr(found, key, None)) for header, key in columns.items()}
    return Table.of(f"By class, in points{simulated}", rows, shown=shown)


def deployed_table(record: RunRecord, simulated: str, shown: int | None = None) -> Table:
    metrics = record.metrics.deployed
    rows = [
        {
            "Class": one.name,
            "Confidence": f"{one.conf:g}",
            "Labels": f"{one.labels:,}",
            "Found": f"{one.true_positives:,}",
            "Missed": f"{one.false_negatives:,}",
            "False": f"{one.false_positives:,}",
            "Precision": points(one.precision),
            "Recall": points(one.recall),
            "FP/image": f"{one.false_positives_per_image:.3f}",
        }
        for one in (metrics.per_class if metrics else ())
    ]
    return Table.of(f"As deployed, at IoU 0.5{simulated}", rows, shown=shown)


def protocol_tables(record: RunRecord, simulated: str) -> Blocks:
    metrics = record.metrics
    if found := metrics.yolov5:
        title = f"yolov5: YOLOv5's matcher{simulated} (P, R and F1 at confidence {found.conf:.3f})"
        yield _one_row(title, found, {**_YOLOV5, "Fitness": "fitness"})
    if metrics.coco:
        scorer = "the fast scorer" if record.settings.coco_eval == "fast" else "pycocotools"
        yield _coco_table(metrics.coco, f"coco: {scorer}{simulated}")
    for title, voc in (("voc: the whole area", metrics.voc), ("voc07: 11 recalls", metrics.voc07)):
        if voc:
            yield _one_row(f"{title}, at IoU {voc.iou:g}{simulated}", voc, {"mAP": "map"})
    if metrics.yolov3:
        title = f"yolov3: YOLOv3's matcher{simulated} (P and R at confidence {yolov3.CONF})"
        yield _one_row(title, metrics.yolov3, _YOLOV3)
    if metrics.gap:
        yield gap_table(metrics.gap, simulated)
    elif found and metrics.coco and abs(found.map - (metrics.coco.ap or 0)) > _WIDE_GAP:
        yield note("--explain-gap shows why the two mAPs differ.")


def _one_row(title: str, source: object, columns: dict[str, str]) -> Table:
    figures = (points(getattr(source, key)) for key in columns.values())
    return Table(title, ["", *columns], [["all", *figures]])


def _coco_table(coco: CocoMetrics, title: str) -> Table:
    headers = ("", "All", "IoU 0.5", "IoU 0.75", "Small", "Medium", "Large", "Top 1", "Top 10")
    ap = (coco.ap, coco.ap50, coco.ap75, coco.ap_small, coco.ap_medium, coco.ap_large)
    ar = (coco.ar_small, coco.ar_medium, coco.ar_large, coco.ar1, coco.ar10)
    rows = [["AP", *map(points, ap), "", ""], ["AR", points(coco.ar100), "", "", *map(points, ar)]]
    return Table(title, headers, rows)


def gap_table(gap: Gap, simulated: str, with_bars: bool = False) -> Table:
    """Go from YOLOv5's figure to COCO's. Changes are of the rounded figures, so they add up."""
    shown = [round(100 * figure, 3) for figure in (gap.yolov5, *(step.map for step in gap.steps))]
    changes = [after - before for before, after in itertools.pairwise(shown)]
    widest = 2 * max(map(abs, changes)) or 1

    def row(rule: str, figure: float, change: str, meaning: str, share: float = 0) -> list[Cell]:
        bar = Bar([Segment(abs(share), colour=int(share < 0))], start=0.5 + min(share, 0))
        return [rule, f"{figure:.3f}", change, *([bar] if with_bars else []), Span(meaning, "soft")]

    rows = [
        row("yolov5", shown[0], "", "YOLOv5's mAP50-95"),
        *(
            row(step.rule, figure, f"{change:+.3f}", RULES.get(step.rule, ""), change / widest)
            for step, figure, change in zip(gap.steps, shown[1:], changes, strict=True)
        ),
        row("coco", shown[-1], f"{shown[-1] - shown[0]:+.3f}", "COCO AP, and the whole gap"),
    ]
    headers = ["Rule", "mAP", "Change", *([""] if with_bars else []), ""]
    title = f"From yolov5 to coco, a rule at a time{simulated}"
    return Table(title, headers, rows, words=(0, 3, -1))


def run_slice_table(record: RunRecord, simulated: str) -> Table:
    rows = [
        [
            one.name,
            f"{one.images:,}",
            f"{one.labels:,}",
            *map(points, (one.ap, one.precision, one.recall)),
            f"{one.false_positives_per_image:.2f}",
        ]
        for one in record.metrics.slices or ()
    ]
    headers = ["Slice", "Images", "Labels", "COCO AP", "Precision", "Recall", "FP/image"]
    return Table(f"By slice, with precision and recall as deployed{simulated}", headers, rows)
