"""The page's sections on releases: each product over time, and a test against its baseline."""

from trteval.reports.document import Axis, Blocks, Chart, Line, Point
from trteval.reports.overview.details import Details
from trteval.reports.overview.overview import Overview
from trteval.reports.overview.releases import Release
from trteval.reports.present.comparison import baseline_table
from trteval.reports.present.table import release_table
from trteval.system.text import label


def releases(overview: Overview, _: Details) -> Blocks:
    for product in overview.products:
        yield release_table(product)
        if all(one.entry.bench for one in product):
            yield _chart(product)
    for decision in overview.decisions:
        judged = {one.label: one.comparison for one in decision.entries if one.comparison}
        if against := {name: one.baseline for name, one in judged.items() if one.baseline}:
            yield baseline_table(against)


def _chart(product: list[Release]) -> Chart:
    points = [
        Point(
            one.entry.p99_ms,
            (one.entry.ap or 0) * 100,
            f"{number}. {label(one.decision.test.title or one.decision.test.folder, 30)}",
            0,
            "cross" if one.regressions else "hollow" if one.entry.simulated else "dot",
        )
        for number, one in enumerate(product, 1)
    ]
    aps = [point.y for point in points]
    return Chart(
        "releases",
        "From the oldest test to the latest. A cross is a regression.",
        Axis("p99 latency, ms", [point.x for point in points]),
        Axis("COCO AP, points", [*aps, min(aps) + 1, max(aps) - 1]),
        points,
        [Line(0, [(point.x, point.y) for point in points])],
    )
