"""The one table of limits. A new limit is a new row of `Limits`, and the rest follows from that."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from trteval.data.slices import Selection
from trteval.errors import InputError
from trteval.settings.nms import OperatingPoint
from trteval.settings.verdict import Pairing
from trteval.verdict import rules
from trteval.verdict.measures import (
    FRAMES_FOR_P99,
    Agreed,
    Condition,
    Measure,
    Paced,
    Timed,
    candidate_ap,
    change_in,
    change_in_ap,
    deployed,
    nonfinite_anchors,
    without_baseline,
)

ByClass: TypeAlias = float | dict[str, float] | None


class Unit(NamedTuple):
    """A limit's unit, with a range from 0 to `most`. `scale` converts a measured value to it."""

    name: str
    most: float = math.inf
    scale: int = 1


POINTS = Unit("points", most=100, scale=100)
PER_CENT = Unit("%", most=100, scale=100)
FRACTION = Unit("", most=1)
NO_UNIT = Unit("")


@dataclass(frozen=True)
class Limit:
    """One row of the table. `words` name its figure for people.

    A row without a measure and a rule is no limit: it pins a threshold at which limits are checked.
    """

    words: str
    unit: Unit
    measure: Measure | None = None
    rule: rules.Rule | None = None
    with_labels: float | None = None
    """The default in an acceptance test on labelled images."""
    without_labels: float | None = None
    """The default in an acceptance test on unlabelled images."""
    implied: float | None = None
    """The value that holds whenever any other limit is set."""
    classes: Literal["labelled", "all"] | None = None
    """For a limit by class: the classes that one number applies to."""
    pooled: "Limit | None" = None
    """For a limit by class: the same limit on all classes together."""

    @property
    def is_on_accuracy(self) -> bool:
        """Whether it is a limit on the detections, which a slice can have too."""
        is_of_the_whole_run = isinstance(self.measure, Timed) or self.measure is nonfinite_anchors
        return bool(self.rule) and not is_of_the_whole_run

    @property
    def is_floor_in_per_cent(self) -> bool:
        return self.rule is rules.at_least and self.unit.scale == 100


def limit(*columns: Any, unset: Any = None, **more: Any) -> Any:
    """Declare a row, with the arguments of `Limit`."""
    return field(default=unset, metadata={Limit: Limit(*columns, **more)})


def by_class(pooled: Any, classes: str = "labelled", rule: rules.Rule | None = None) -> Any:
    """Declare the same limit as `pooled`, as one number for every class or one for each named."""
    row: Limit = pooled.metadata[Limit]
    return limit(row.words, row.unit, row.measure, rule or row.rule, classes=classes, pooled=row)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a candidate must meet. Each field is a key of the limits file, checked in this order."""

    max_drop: float | None = limit(
        "COCO AP", POINTS, change_in_ap, rules.surely_small_drop, with_labels=1.0
    )
    max_regression: float | None = limit(
        "The change from the baseline", POINTS, without_baseline, rules.surely_small_drop
    )
    max_precision_drop: float | None = limit(
        "Deployed precision", POINTS, change_in("precision"), rules.surely_small_drop
    )
    max_recall_drop: float | None = limit(
        "Deployed recall", POINTS, change_in("recall"), rules.surely_small_drop
    )
    min_ap: float | None = limit("COCO AP", POINTS, candidate_ap, rules.at_least)
    min_precision: float | None = limit(
        "Deployed precision", PER_CENT, deployed("precision"), rules.at_least
    )
    min_recall: float | None = limit(
        "Deployed recall", PER_CENT, deployed("recall"), rules.at_least
    )
    max_false_per_image: float | None = limit(
        "The number of false positives per image",
        NO_UNIT,
        deployed("false_positives_per_image"),
        rules.at_most,
    )

    max_class_drop: ByClass = by_class(max_drop)
    max_class_precision_drop: ByClass = by_class(
        max_precision_drop, rule=rules.surely_small_drop_in_precision
    )
    max_class_recall_drop: ByClass = by_class(
        max_recall_drop, rule=rules.surely_small_drop_in_recall
    )
    min_class_ap: ByClass = by_class(min_ap)
    min_class_precision: ByClass = by_class(min_precision)
    min_class_recall: ByClass = by_class(min_recall)
    max_class_false_per_image: ByClass = by_class(max_false_per_image, classes="all")

    # The defaults leave room for a good INT8 of YOLOv5n, which gives about 4, 4, 0.1 and 4.
    max_lost: float | None = limit(
        "The share of objects lost",
        PER_CENT,
        Agreed("lost"),
        rules.surely_at_most,
        without_labels=10,
    )
    max_new: float | None = limit(
        "The share of new objects",
        PER_CENT,
        Agreed("new"),
        rules.surely_at_most,
        without_labels=10,
    )
    max_reclassified: float | None = limit(
        "The share of objects reclassified",
        PER_CENT,
        Agreed("reclassified"),
        rules.surely_at_most,
        without_labels=3,
    )
    max_box_drift: float | None = limit(
        "Box drift", POINTS, Agreed("box_drift"), rules.surely_at_most, without_labels=8
    )
    # Scores that rise move a deployed threshold as much as scores that sink.
    max_score_drift: float | None = limit(
        "Score drift", POINTS, Agreed("score_drift"), rules.surely_near_zero
    )

    max_p99_ms: float | None = limit(
        "p99 latency",
        Unit("ms"),
        Timed(lambda bench: bench.latency_ms.p99, "frame", FRAMES_FOR_P99),
        rules.at_most,
    )
    max_inference_ms: float | None = limit(
        "p99 of inference alone",
        Unit("ms"),
        Timed(
            lambda bench: bench.inference_ms and bench.inference_ms.p99, "inference", FRAMES_FOR_P99
        ),
        rules.at_most,
    )
    min_throughput: float | None = limit(
        "Throughput",
        Unit("images a second"),
        Timed(lambda bench: bench.throughput, "frame"),
        rules.at_least,
    )
    max_dropped: float | None = limit(
        "The share of frames dropped",
        PER_CENT,
        Paced(lambda bench: bench.dropped_share, "frame", FRAMES_FOR_P99),
        rules.at_most,
    )
    max_memory_mib: float | None = limit(
        "Peak memory", Unit("MiB"), Timed(lambda bench: bench.peak_memory_mib), rules.at_most
    )
    power_mode: str | None = limit(
        "The power mode",
        NO_UNIT,
        Condition(lambda bench: bench.board.power_mode),
        rules.same_power_mode,
    )
    no_throttling: bool = limit(
        "Throttling",
        NO_UNIT,
        Condition(lambda bench: bench.sensors.throttling),
        rules.nothing_throttled,
        unset=False,
    )
    clocks_locked: bool = limit(
        "Whether a Jetson's clocks were locked",
        NO_UNIT,
        Condition(lambda bench: bench.sensors.clocks_locked),
        rules.clocks_were_locked,
        unset=False,
    )

    max_nonfinite: int | None = limit(
        "The number of anchors with NaN or infinity",
        NO_UNIT,
        nonfinite_anchors,
        rules.at_most,
        implied=0,
    )

    deploy_conf: float | None = limit("The deployed confidence", FRACTION)
    class_conf: dict[str, float] | None = by_class(deploy_conf)
    deploy_iou: float | None = limit("The deployed NMS IoU", FRACTION)

    slices: "dict[str, Slice]" = field(default_factory=dict)  # Python 3.10 needs it all quoted

    @classmethod
    def table(cls) -> dict[str, Limit]:
        """List every row by its key."""
        return {one.name: one.metadata[Limit] for one in fields(cls) if one.metadata}

    @property
    def in_force(self) -> dict[str, Limit]:
        """The rows of the limits that are set."""
        given = {one.name for one in fields(self) if getattr(self, one.name) is not one.default}
        return {key: row for key, row in self.table().items() if key in given and row.rule}

    @property
    def on_timing(self) -> dict[str, Timed]:
        """The measures of the limits that are set and need a timing."""
        rows = self.in_force.items()
        return {key: row.measure for key, row in rows if isinstance(row.measure, Timed)}

    def __bool__(self) -> bool:
        return bool(self.in_force) or any(one.limits for one in self.slices.values())

    def only(self, keys: Iterable[str]) -> "Limits":
        """Keep these limits, and no slice."""
        return Limits(**{key: getattr(self, key) for key in keys})

    def defaults(self, labelled: bool) -> dict[str, Any]:
        """List an acceptance test's default limits, except those that are set."""
        return {
            key: default
            for key, row in self.table().items()
            if (default := row.with_labels if labelled else row.without_labels) is not None
            and getattr(self, key) is None
        }

    def pinned(self, own: OperatingPoint) -> OperatingPoint:
        """Put the pinned thresholds in place of a run's own."""
        iou = own.iou if self.deploy_iou is None else self.deploy_iou
        return replace(own.with_conf(self.deploy_conf, self.class_conf or {}), iou=iou)

    def for_candidate(self, own: OperatingPoint, pairing: Pairing) -> OperatingPoint:
        """Apply the options and then the pins. An option may not move a pinned confidence."""
        moves_common = self.deploy_conf is not None and pairing.moves_conf
        moves_a_class = any(
            pairing.match_conf or name in pairing.candidate_class_conf
            for name in self.class_conf or ()
        )
        if moves_common or moves_a_class:
            raise InputError(
                "The limits pin the confidence, so no option may change the candidate's. Leave "
                "the option out, or take deploy_conf and class_conf out of the limits."
            )
        return self.pinned(pairing.applied_to(own))


@dataclass(frozen=True, kw_only=True)
class Slice(Selection):
    """A part of the data, with its own limits. Without any, its figures are only shown."""

    limits: Limits = field(default_factory=Limits)
