"""Sentences and rows that the terminal and the report have in common."""

import itertools

from trteval.acceptance.recommend import times
from trteval.acceptance.rungs import Ladder
from trteval.metrics.gap import RULES, Gap
from trteval.run.bench import Bench, Span
from trteval.run.record import RunRecord
from trteval.summary.decision import Decision
from trteval.system.text import count, points, simulated_mark
from trteval.verdict.agreement import Agreement
from trteval.verdict.bootstrap import Change, Estimate
from trteval.verdict.checks import interval
from trteval.verdict.comparison import Comparison

_SLOWEST_LAYERS = 10
YOLOV5_COLUMNS = {"P": "precision", "R": "recall", "F1": "f1", "mAP50": "map50", "mAP50-95": "map"}
_CLASS_COLUMNS = {
    "yolov5": YOLOV5_COLUMNS,
    "coco": {"COCO AP": "ap"},
    "voc": {"VOC AP": "ap"},
    "voc07": {"VOC07 AP": "ap"},
    "yolov3": {"v3 mAP": "map"},
}
OPERATING_HEADERS = ("Recall", "Change", "Precision", "Change", "FP/image", "Change")


def decision_line(decision: Decision) -> str:
    board, ship = decision.test.board, decision.ship
    what = f"{ship.label}{simulated_mark(ship.simulated)}" if ship else "nothing"
    return f"On {board.model} ({board.host}), {what} may ship. {decision.reason}"


def data_lines(record: RunRecord) -> list[str]:
    """What was left out, repaired or assumed."""
    left_out = {f"images left out, as {reason}": n for reason, n in record.data.left_out.items()}
    counted = {**left_out, **record.data.repairs}
    return [*(f"{what}: {number:,}" for what, number in counted.items()), *record.data.notes]


def selection(record: RunRecord) -> str:
    """The NMS of the scored detections, in words."""
    nms, model = record.settings.nms, record.model
    assert nms and model and record.backend
    if model.head.graph_nms:
        return f"{model.head.graph_nms}; then conf {nms.conf:g}, at most {nms.max_det}"
    switches = ", class-agnostic" if nms.class_agnostic else ""
    if not nms.multi_label:
        switches += ", one class an anchor"
    return (
        f"{nms.method} on {record.backend.nms_device}, conf {nms.conf:g}, IoU {nms.iou:g}, "
        f"at most {nms.max_det}{switches}"
    )


def gap_rows(gap: Gap) -> list[tuple[str, str, str, str]]:
    """The rule, the figure, its change and its meaning. As printed, the changes add up."""
    rules = ["yolov5", *(step.rule for step in gap.steps)]
    shown = [round(100 * figure, 3) for figure in (gap.yolov5, *(step.map for step in gap.steps))]
    changes = ["", *(f"{after - before:+.3f}" for before, after in itertools.pairwise(shown))]
    meanings = {"yolov5": "YOLOv5's mAP50-95", **RULES}
    return [
        *(
            (rule, f"{figure:.3f}", change, meanings.get(rule, ""))
            for rule, figure, change in zip(rules, shown, changes, strict=True)
        ),
        ("coco", f"{shown[-1]:.3f}", f"{shown[-1] - shown[0]:+.3f}", "COCO AP, and the whole gap"),
    ]


def accuracy_rows(comparison: Comparison) -> list[tuple[str, Change]]:
    delta = comparison.delta
    rows = {
        "COCO AP": delta.ap,
        "AP, small objects": delta.ap_small,
        "AP, medium objects": delta.ap_medium,
        "AP, large objects": delta.ap_large,
        "Precision as deployed": delta.precision,
        "Recall as deployed": delta.recall,
        "False positives per 100 images": delta.false_positives_per_image,
    }
    return [(name, change) for name, change in rows.items() if change]


def class_rows(record: RunRecord) -> list[dict[str, str]]:
    """Each labelled class's cells, by their headers. The second has the class map."""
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
        if metrics := getattr(record.metrics, protocol):
            waiting = list(metrics.per_class)  # VOC has none for a class that is all difficult
            for one, row in zip(classes, rows, strict=True):
                found = waiting.pop(0) if waiting and waiting[0].name == one.name else None
                row |= {
                    header: points(getattr(found, key, None)) for header, key in columns.items()
                }
    return rows


def deployed_rows(record: RunRecord) -> list[dict[str, str]]:
    """Each class's cells, by their headers."""
    metrics = record.metrics.deployed
    return [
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


def operating_rows(comparison: Comparison) -> list[list[str]]:
    """Each class's name, labels and `OPERATING_HEADERS`. Those with limits come first."""
    named = {check.subject for check in comparison.checks}
    classes = sorted(comparison.delta.per_class, key=lambda c: (c.name not in named, -c.labels))

    def cells(change: Change | None, scale: int = 100, digits: int = 1) -> list[str]:
        if change is None:
            return ["n/a", ""]
        both = (f"{side * scale:.{digits}f}" for side in (change.reference, change.candidate))
        return [" to ".join(both), interval(change, scale=scale, digits=digits)]

    return [
        [
            *(one.name, f"{one.labels:,}", *cells(one.recall), *cells(one.precision)),
            *cells(one.false_positives_per_image, 1, 2),
        ]
        for one in classes
        if one.recall
    ]


def compared_data(comparison: Comparison) -> str:
    text = count(comparison.images, "image")
    text = f"PARTIAL: the {text} that both runs have" if comparison.partial else text
    return text + (f", in {comparison.views} views each" if comparison.views > 1 else "")


def compared_thresholds(comparison: Comparison) -> str:
    nms = comparison.deployed
    first, second = (
        side.thresholds.describe(nms) if side.thresholds else nms.describe()
        for side in (comparison.reference, comparison.candidate)
    )
    return first if first == second else f"the reference at {first}. The candidate at {second}"


def views_note(comparison: Comparison) -> str:
    if not (comparison.views > 1 and comparison.untouched):
        return ""
    return (
        f"The changes are over all {comparison.views} views. The reference's and the candidate's "
        f"figures are of the untouched images, where COCO AP changed by "
        f"{interval(comparison.untouched)}."
    )


def agreement_rows(agreement: Agreement) -> list[tuple[str, Estimate, str]]:
    faded = f"; {agreement.faded:,} are still found at a lower score" if agreement.faded else ""
    rows = [
        ("Lost", agreement.lost, f"% of the reference's objects{faded}"),
        ("New", agreement.new, "% of that number"),
        ("Reclassified", agreement.reclassified, "% of that number"),
        ("Box drift", agreement.box_drift, "mean of 100 - IoU in %"),
        ("Score drift", agreement.score_drift, "mean change in confidence, in points"),
    ]
    return [(name, found, unit) for name, found, unit in rows if found]


def board_rows(bench: Bench) -> list[tuple[str, str]]:
    board, sensors = bench.board, bench.sensors
    identity = [board.model, board.host, board.serial, board.jetpack and f"JetPack {board.jetpack}"]
    causes, locked = sensors.throttling, {True: ", locked", False: ", not locked", None: ""}
    memory = f"{bench.process_memory_mib:,.0f} MiB in the process"
    if bench.backend.device != "cpu":
        on_gpu = bench.gpu_memory_mib
        memory += f", {'unknown' if on_gpu is None else f'{on_gpu:,.0f} MiB'} on the device"
    return [
        ("Board", ", ".join(filter(None, identity))),
        ("Memory", memory if bench.process_memory_mib else "unknown"),
        ("Clock", span(sensors.clock_mhz, "MHz") + locked[sensors.clocks_locked]),
        ("Temperature", span(sensors.temperature_c, "C")),
        ("Power", span(sensors.power_w, "W")),
        ("Power mode", board.power_mode or "unknown"),
        ("Throttling", "unknown" if causes is None else ", ".join(causes) or "none"),
    ]


def layer_rows(bench: Bench) -> list[tuple[str, str, str, str]]:
    """The slowest layers: each one's name, precision, milliseconds and share of the time."""
    total = sum(layer.ms for layer in bench.layers) or 1
    return [
        (layer.label, (layer.precision or "").upper(), f"{layer.ms:.3f}", f"{layer.ms / total:.1%}")
        for layer in bench.slowest_layers(_SLOWEST_LAYERS)
    ]


def layers_note(bench: Bench) -> str:
    total = sum(layer.ms for layer in bench.layers)
    reformats = count(sum(layer.reformat for layer in bench.layers), "reformat")
    whose = "TensorRT's" if bench.backend.engine else "ONNX Runtime's"
    return (
        f"{count(len(bench.layers), 'layer')} take {total:.2f} ms under {whose} profiler, which "
        f"slows them a little. Of that, {bench.reformat_share or 0:.1%} goes to {reformats}, which "
        "only change a tensor's type or layout."
        + (" An engine would fuse most of them away." if bench.backend.simulated else "")
    )


def ladder_title(ladder: Ladder) -> str:
    if ladder.ranked_by == "estimate":
        return "INT8 recipes, ranked by an estimate, since no engine was timed"
    return "INT8 recipes, timed against FP16"


def ladder_rows(ladder: Ladder) -> list[dict[str, str]]:
    """Each rung's cells, by their headers."""
    estimate = "Corrected estimate" if ladder.corrected else "Estimated speed-up"
    rows = [
        {
            "Recipe": rung.name,
            "Borders": str(rung.borders),
            "Harm x 1,000": "" if rung.harm is None else f"{rung.harm * 1000:.2f}",
            "Tuning AP lost": "" if rung.drop is None else f"{rung.drop * 100:.2f}",
            estimate: f"{1 / rung.estimated_time:.2f}",
            "Speed-up": times(rung.speed_up) if rung.speed_up else "",
            "Result": rung.error or {"kept": "not chosen"}.get(rung.status, rung.status),
        }
        for rung in ladder.rungs
    ]
    return [{key: row[key] for key in row if any(one[key] for one in rows)} for row in rows]


def span(values: Span | None, unit: str) -> str:
    if values is None:
        return "unknown"
    spread = "" if values.least == values.most else f" ({values.least:.4g} to {values.most:.4g})"
    return f"{values.mean:.4g} {unit}{spread}"
