"""A run's metrics as tables for the terminal, in points."""

from collections.abc import Iterator

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from trteval.cli.views.parts import rows_table, titled_table
from trteval.metrics import yolov3
from trteval.metrics.coco.figures import CocoMetrics
from trteval.metrics.gap import Gap
from trteval.reports.phrases import YOLOV5_COLUMNS, class_rows, deployed_rows, gap_rows
from trteval.run.record import RunRecord
from trteval.system.text import points

_WIDE_GAP = 0.01
_YOLOV3 = {header: key for header, key in YOLOV5_COLUMNS.items() if key != "f1"}


def by_class(record: RunRecord, simulated: str) -> Group:
    rows = class_rows(record)
    return rows_table(f"By class, in points{simulated}", rows) if rows else Group()


def deployed_by_class(record: RunRecord, simulated: str) -> Iterator[Group]:
    if rows := deployed_rows(record):
        yield rows_table(f"As deployed, at IoU 0.5{simulated}", rows)


def by_protocol(record: RunRecord, simulated: str) -> Iterator[Group]:
    metrics = record.metrics
    if found := metrics.yolov5:
        title = f"yolov5: YOLOv5's matcher{simulated} (P, R and F1 at confidence {found.conf:.3f})"
        yield _one_row(title, found, {**YOLOV5_COLUMNS, "Fitness": "fitness"})
    if metrics.coco:
        scorer = "ultrafast-pycocotools" if record.settings.coco_eval == "fast" else "pycocotools"
        yield _coco(metrics.coco, f"coco: {scorer}{simulated}")
    for title, voc in (("voc: the whole area", metrics.voc), ("voc07: 11 recalls", metrics.voc07)):
        if voc:
            yield _one_row(f"{title}, at IoU {voc.iou:g}{simulated}", voc, {"mAP": "map"})
    if metrics.yolov3:
        title = f"yolov3: YOLOv3's matcher{simulated} (P and R at confidence {yolov3.CONF})"
        yield _one_row(title, metrics.yolov3, _YOLOV3)
    if metrics.gap:
        yield _gap(metrics.gap, simulated)
    elif found and metrics.coco and abs(found.map - (metrics.coco.ap or 0)) > _WIDE_GAP:
        yield Group(Text("--explain-gap shows why the two mAPs differ.", "dim"))


def _one_row(title: str, source: object, columns: dict[str, str]) -> Group:
    titled, table = titled_table(title, "", list(columns))
    table.add_row("all", *(points(getattr(source, key)) for key in columns.values()))
    return titled


def _coco(m: CocoMetrics, title: str) -> Group:
    headers = ("All", "IoU 0.5", "IoU 0.75", "Small", "Medium", "Large", "Top 1", "Top 10")
    titled, table = titled_table(title, "", headers)
    ap = (m.ap, m.ap50, m.ap75, m.ap_small, m.ap_medium, m.ap_large)
    table.add_row("AP", *map(points, ap))
    ar = (m.ar_small, m.ar_medium, m.ar_large, m.ar1, m.ar10)
    table.add_row("AR", points(m.ar100), "", "", *map(points, ar))
    return titled


def _gap(gap: Gap, simulated: str) -> Group:
    figures = (Column(header, justify="right", no_wrap=True) for header in ("mAP", "Change"))
    table = Table(Column("Rule", no_wrap=True), *figures, "", box=None, pad_edge=False)
    for rule, figure, change, meaning in gap_rows(gap):
        table.add_row(rule, figure, change, Text(meaning, style="dim"))
    return Group(Text(f"From yolov5 to coco, a rule at a time{simulated}", "bold cyan"), table)
