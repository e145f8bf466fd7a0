"""The one search over INT8 recipes, from the most INT8 to the least, with or without timing.

Without timing, it stops at the first recipe whose AP on a tuning set is within the limit. With
timing, it tries them all, and takes the fastest that should be within the limit. The test set has
no part in either choice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from trteval.errors import TrtevalError, first_sentence
from trteval.estimates import LEAST_GAIN, Estimate, is_worthwhile, times
from trteval.model.onnx_file import OnnxFile
from trteval.model.provenance import fingerprints
from trteval.progress import Progress, log, within
from trteval.quantization.convert import Int8Maker
from trteval.quantization.cost import Choices, CostModel
from trteval.quantization.ladder import Ladder, Rung
from trteval.quantization.to_float import convert_float, with_provenance
from trteval.settings.conversion import DEFAULT_BORDERS, DEFAULT_SHARE, SEARCH_FLOOR

# The least shares of the work in INT8. A search with timing builds every recipe, so it has fewer.
_SHARES = (1, 0.95, DEFAULT_SHARE, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2)
_TIMED_SHARES = (1, 0.96, DEFAULT_SHARE, 0.75, 0.5)
# A verdict needs its whole interval within the limit, so a recipe may use up only this much of it.
_SHARE_OF_LIMIT = 0.5
_POINTS_FOR_HARM = 100  # a rule of thumb: YOLOv5n loses about 0.3 points at a harm of 0.003


@dataclass(frozen=True)
class Step:
    """`drop` is the FP32 model's AP minus this one's."""

    int8_share: float
    float_layers: int
    ap: float
    drop: float


@dataclass(frozen=True)
class Search:
    """AP and its drops are fractions. It has `passed` when its last step is within `max_drop`."""

    data: str
    images: int
    reference_ap: float
    max_drop: float
    min_int8: float
    steps: list[Step]
    passed: bool


class Tuning(NamedTuple):
    """`measure` gives a graph's AP on the labelled set `data`, and its images' hashes."""

    data: Path
    labels_sha256: str
    max_drop: float  # in points
    measure: Callable[[OnnxFile, Progress], tuple[float, list[str]]]
    classes: tuple[str, ...] = ()  # those of the model that the set is narrowed to


class MiscompiledError(TrtevalError):
    """A recipe's engine does not match its graph. It did once `keep_float` was in float, if any."""

    def __init__(self, message: str, keep_float: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.keep_float = keep_float


class Device(Protocol):
    """Builds and times recipes. A recipe is the names of the layers that stay in float."""

    def build(self, floats: Sequence[str], tuned_on: Sequence[str], progress: Progress) -> OnnxFile:
        """Make a recipe ready to time, and give its graph. Raises MiscompiledError too."""

    def measured_costs(self, maker: Int8Maker, tuned_on: Sequence[str]) -> CostModel | None:
        """Replace each layer's estimated time by its measured one, if that can be done."""

    def speed_ups(self, recipes: Sequence[Sequence[str]]) -> list[Estimate] | None:
        """Time recipes that were built against FP16. A simulation gives None."""


@dataclass
class _Recipes:
    """Lists a model's recipes, and measures what each loses on the tuning set if there is one."""

    maker: Int8Maker
    tuning: Tuning | None
    progress: Progress

    @cached_property
    def reference(self) -> tuple[float, list[str]]:
        """The FP32 model's AP on the tuning set, and the hashes of those images."""
        if not self.tuning:
            return 0, []
        exact = convert_float(self.maker.source.file, "fp32")
        return self.tuning.measure(exact, within(self.progress, "FP32"))

    @property
    def least_share(self) -> float:
        return self.maker.recipe.min_int8 or SEARCH_FLOOR

    def boldest_first(
        self, shares: Sequence[float], costs: CostModel
    ) -> Iterator[tuple[Choices, Rung]]:
        """List the recipes within the user's bounds. Two whose shares look alike count once."""
        maker = self.maker
        found: dict[str, Choices] = {}
        for share in [*(one for one in shares if one > self.least_share), self.least_share]:
            borders = maker.recipe.max_borders
            if borders is None and share >= DEFAULT_SHARE:
                borders = DEFAULT_BORDERS
            choice = maker.least_harmful(costs, share, borders)
            found.setdefault(f"{float(costs.share(choice)):.1%} INT8", choice)
        for name, choice in sorted(found.items(), key=lambda pair: -float(costs.share(pair[1]))):
            rung = Rung(
                name=name,
                status="kept",
                int8_share=float(costs.share(choice)),
                borders=int(costs.borders(choice)),
                float_layers=float_layers(costs, choice),
                estimated_time=float(costs.time(choice, maker.recipe.base or "fp16")),
            )
            yield choice, rung

    def drop(self, graph: OnnxFile, progress: Progress) -> float | None:
        return self.reference[0] - self.tuning.measure(graph, progress)[0] if self.tuning else None


def float_layers(costs: CostModel, choice: Choices) -> list[str]:
    return [name for name, in_int8 in zip(costs.names, choice, strict=True) if not in_int8]


def first_within_limit(
    maker: Int8Maker, tuning: Tuning, progress: Progress
) -> tuple[OnnxFile, Search]:
    """Search without timing. Gives the last graph that was tried, even if it is over the limit."""
    recipes = _Recipes(maker, tuning, progress)
    reference_ap, sha256s = recipes.reference
    max_drop = tuning.max_drop / 100
    steps = []
    for choice, rung in recipes.boldest_first(_SHARES, maker.costs):
        inner = within(progress, rung.name)
        graph = maker.make(choice, inner, sha256s)
        drop = recipes.drop(graph, inner) or 0.0
        steps.append(Step(rung.int8_share, len(rung.float_layers), reference_ap - drop, drop))
        if drop <= max_drop:
            break
    log.info("The search ended at a loss of %.2f points on the tuning set.", 100 * drop)
    passed = drop <= max_drop
    if not passed and (made := graph.provenance) and made.int8:
        failed = replace(made, int8=replace(made.int8, search_failed=True))
        graph = with_provenance(graph.proto, graph, failed)
    data = str(tuning.data)
    return graph, Search(
        data, len(sha256s), reference_ap, max_drop, recipes.least_share, steps, passed
    )


def fastest_within_limit(
    maker: Int8Maker, tuning: Tuning | None, max_drop: float, device: Device, progress: Progress
) -> Ladder:
    """Search with timing. `max_drop` is in points.

    It goes on past a recipe that does not build, or is compiled wrongly. Layers that are shown to
    cause that stay in float from then on.
    """
    recipes = _Recipes(maker, tuning, progress)
    tuned_on = fingerprints(recipes.reference[1])
    measured_costs = device.measured_costs(maker, tuned_on)
    harm_of = maker.harm_meter()
    costs = measured_costs or maker.costs
    rungs, failures, held = list[Rung](), [], list[str]()
    waiting = [rung for _, rung in recipes.boldest_first(_TIMED_SHARES, costs)]
    while waiting:
        inner = within(progress, (rung := waiting.pop(0)).name)
        try:
            graph = device.build(rung.float_layers, tuned_on, inner)
        except TrtevalError as error:
            rungs.append(replace(rung, status="error", error=first_sentence(error)))
            failures.append(error)
            if isinstance(error, MiscompiledError) and error.keep_float:
                held += error.keep_float
                maker.hold(held)
                tried = [one.name for one in rungs]
                anew = (one for _, one in recipes.boldest_first(_TIMED_SHARES, costs))
                waiting = [one for one in anew if one.name not in tried]
        else:
            inner("Measuring its harm", 0, 0)
            rungs.append(replace(rung, harm=harm_of(graph), drop=recipes.drop(graph, inner)))
    built = [rung for rung in rungs if not rung.error]
    if not built:
        raise failures[-1]
    speed_ups = device.speed_ups([rung.float_layers for rung in built])
    by_name = dict(zip((rung.name for rung in built), speed_ups or (), strict=False))
    timed = [replace(rung, speed_up=by_name.get(rung.name)) for rung in rungs]
    rungs, outcome = choose_rung(timed, max_drop)
    return Ladder(
        ranked_by="measurement" if speed_ups else "estimate",
        corrected=bool(measured_costs),
        rungs=rungs,
        outcome=outcome,
        tuning_images=tuned_on,
        keep_float=held,
    )


def choose_rung(rungs: Sequence[Rung], max_drop: float) -> tuple[list[Rung], str]:
    """Mark the fastest that should be within the limit, or else the most accurate that is fast.

    Also gives the reason, as a sentence.
    """

    def points_lost(rung: Rung) -> float:
        if rung.drop is not None:
            return 100 * rung.drop
        if rung.harm is not None:
            return _POINTS_FOR_HARM * rung.harm
        return max_drop + rung.int8_share  # nothing was measured, so less INT8 counts as better

    rungs = [
        one if one.error or _is_fast(one) else replace(one, status="not faster") for one in rungs
    ]
    fast = [one for one in rungs if one.status == "kept"]
    if not fast:
        best = max((one for one in rungs if not one.error), key=lambda one: one.speed)
        return rungs, (
            f"No INT8 is surely faster than FP16, by at least {LEAST_GAIN - 1:.0%} and over its "
            f"whole interval, so none was tested. The fastest, {best.name}, is {_speed(best)}."
        )
    room = _SHARE_OF_LIMIT * max_drop
    safe = [one for one in fast if points_lost(one) <= room]
    chosen = max(safe, key=lambda one: one.speed) if safe else min(fast, key=points_lost)
    is_tuned = chosen.drop is not None
    basis = "its AP on the tuning set" if is_tuned else "its harm on the calibration images"
    if safe:
        why = f"the fastest that should lose at most {room:g} AP points, going by {basis}"
    else:
        why = f"the most accurate fast one. Going by {basis}, it may lose over {room:g} AP points"
    marked = [replace(one, status="chosen") if one is chosen else one for one in rungs]
    return marked, f"{chosen.name} was tested. It is {_speed(chosen)}, and {why}."


def _is_fast(rung: Rung) -> bool:
    return is_worthwhile(rung.speed_up) if rung.speed_up else rung.speed >= LEAST_GAIN


def _speed(rung: Rung) -> str:
    figure = times(rung.speed_up) if rung.speed_up else f"an estimated {rung.speed:.2f} times"
    return f"{figure} as fast as FP16"
