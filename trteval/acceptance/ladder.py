"""`accept --optimize`: try INT8 recipes from bold to cautious, and choose one without the test set.

The test set's images are only timed here. Accuracy comes from the calibration or tuning images.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from trteval.acceptance import steps
from trteval.acceptance.recommend import LEAST_GAIN, is_worthwhile, speed_up, times
from trteval.acceptance.rungs import Ladder, Rung
from trteval.backends.layer_times import LayerTime
from trteval.errors import TrtevalError, first_sentence
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.provenance import fingerprints
from trteval.progress import Progress, within
from trteval.quantization.convert import Int8Maker, convert_float
from trteval.quantization.cost import Choices, CostModel
from trteval.quantization.search import Tuning
from trteval.quantization.selection import choose_int8
from trteval.runtime.choice import choose_runtime
from trteval.runtime.conversion import int8_maker
from trteval.runtime.opening import open_artifact
from trteval.runtime.prepare import Artifact, prepare
from trteval.settings.conversion import (
    DEFAULT_BORDERS,
    DEFAULT_SHARE,
    SEARCH_FLOOR,
    ConversionSettings,
)
from trteval.settings.evaluation import BenchSettings
from trteval.settings.runtime import RunSettings

_SHARES = (1, 0.96, DEFAULT_SHARE, 0.75, SEARCH_FLOOR)
# A verdict needs its whole interval within the limit, so a recipe may use up only this much of it.
_SHARE_OF_LIMIT = 0.5
_POINTS_FOR_HARM = 100  # a rule of thumb, from the table in docs/quantization.md


def with_recipe(settings: RunSettings, floats: Sequence[str], tuning: Sequence[str]) -> RunSettings:
    """The settings that leave just these layers in float, and record the tuning images."""
    wanted = settings.conversion
    recipe = replace(wanted.recipe, float_layers=tuple(floats), tuning_images=tuple(tuning))
    return replace(settings, conversion=replace(wanted, recipe=recipe))


@dataclass
class Climb:
    """`settings` make the default INT8. `max_drop` is in points."""

    path: Path
    settings: RunSettings
    data: Path
    timing: BenchSettings
    tuning: Tuning | None
    max_drop: float

    def run(self, progress: Progress) -> Ladder:
        trt = choose_runtime(self._model, self.settings).trt
        maker, _ = int8_maker(self._model, self.settings, trt, progress)
        fp16 = replace(self.settings, conversion=ConversionSettings(precision="fp16"))
        engines = {"FP16": prepare(self._model, fp16, within(progress, "FP16"))} if trt else {}
        reference_ap, tuned_on = 0.0, list[str]()
        if self.tuning:
            exact = convert_float(self._model, "fp32")
            reference_ap, sha256s = self.tuning.measure(exact, within(progress, "FP32"))
            tuned_on = fingerprints(sha256s)

        def make(floats: Sequence[str], inner: Progress) -> Artifact:
            return prepare(self._model, with_recipe(self.settings, floats, tuned_on), inner)

        corrected = None
        with suppress(TrtevalError):  # the first rung will say why
            if trt:
                boldest = make(_float_names(maker.costs, maker.most), within(progress, "All INT8"))
                progress("Timing each layer", 0, 0)
                corrected = maker.costs.corrected(*map(self._profile, (engines["FP16"], boldest)))
        costs, harm_of, rungs = corrected or maker.costs, maker.harm_meter(), []
        for choice in _choices(maker, costs):
            rung = Rung(
                name=f"{float(costs.share(choice)):.1%} INT8",
                status="kept",
                int8_share=float(costs.share(choice)),
                borders=int(costs.borders(choice)),
                float_layers=_float_names(costs, choice),
                estimated_time=float(costs.time(choice, maker.recipe.base or "fp16")),
            )
            inner = within(progress, rung.name)
            try:
                made = make(rung.float_layers, inner)
            except TrtevalError as error:
                rungs.append(replace(rung, status="error", error=first_sentence(error)))
                failure = error
                continue
            assert isinstance(made.model, OnnxFile)
            inner("Measuring its harm", 0, 0)
            drop = reference_ap - self.tuning.measure(made.model, inner)[0] if self.tuning else None
            rungs.append(replace(rung, harm=harm_of(made.model), drop=drop))
            engines[rung.name] = made
        if all(rung.error for rung in rungs):
            raise failure
        if trt:
            files = [one.built.path for one in engines.values() if one.built]
            found = steps.time_in_turns(files, self.data, self.timing, progress)
            gains = {name: speed_up(found[0], ms) for name, ms in zip(engines, found, strict=True)}
            rungs = [replace(rung, speed_up=gains.get(rung.name)) for rung in rungs]
        rungs, outcome = decide(rungs, self.max_drop)
        return Ladder(
            ranked_by="measurement" if trt else "estimate",
            corrected=bool(corrected),
            rungs=rungs,
            outcome=outcome,
            tuning_images=tuned_on,
        )

    @cached_property
    def _model(self) -> OnnxFile:
        return load_onnx(self.path)

    def _profile(self, artifact: Artifact) -> list[LayerTime]:
        with closing(open_artifact(artifact, self.timing.run, for_latency=True)) as backend:
            return backend.time_layers()


def decide(rungs: Sequence[Rung], max_drop: float) -> tuple[list[Rung], str]:
    """Mark the fastest that should be within the limit, or else the most accurate that is fast."""

    def is_fast(rung: Rung) -> bool:
        return is_worthwhile(rung.speed_up) if rung.speed_up else rung.speed >= LEAST_GAIN

    def loss(rung: Rung) -> float:
        """In points. Where nothing could be measured, a more cautious recipe counts as better."""
        if rung.drop is not None:
            return 100 * rung.drop
        return max_drop + rung.int8_share if rung.harm is None else _POINTS_FOR_HARM * rung.harm

    def speed(rung: Rung) -> str:
        figure = times(rung.speed_up) if rung.speed_up else f"an estimated {rung.speed:.2f} times"
        return f"{figure} as fast as FP16"

    rungs = [
        one if one.error or is_fast(one) else replace(one, status="not faster") for one in rungs
    ]
    if not (fast := [one for one in rungs if one.status == "kept"]):
        best = max((one for one in rungs if not one.error), key=lambda one: one.speed)
        return rungs, (
            f"No INT8 is surely faster than FP16, by at least {LEAST_GAIN - 1:.0%} and over its "
            f"whole interval, so none was tested. The fastest, {best.name}, is {speed(best)}."
        )
    room = _SHARE_OF_LIMIT * max_drop
    safe = [one for one in fast if loss(one) <= room]
    chosen = max(safe, key=lambda one: one.speed) if safe else min(fast, key=loss)
    basis = (
        "its AP on the tuning set"
        if chosen.drop is not None
        else "its harm on the calibration images"
    )
    why = (
        f"the fastest that should lose at most {room:g} AP points, going by {basis}"
        if safe
        else f"the most accurate fast one. Going by {basis}, it may lose over {room:g} AP points"
    )
    marked = [replace(one, status="chosen") if one is chosen else one for one in rungs]
    return marked, f"{chosen.name} was tested. It is {speed(chosen)}, and {why}."


def _choices(maker: Int8Maker, costs: CostModel) -> list[Choices]:
    """Within the user's own bounds. Shares that look alike count once."""
    floor, cap = maker.recipe.min_int8 or SEARCH_FLOOR, maker.recipe.max_borders
    found: dict[str, Choices] = {}
    for share in [*(one for one in _SHARES if one > floor), floor]:
        borders = DEFAULT_BORDERS if cap is None and share >= DEFAULT_SHARE else cap
        choice = choose_int8(costs, maker.harm, maker.most, share, borders)
        found.setdefault(f"{float(costs.share(choice)):.1%}", choice)
    return sorted(found.values(), key=lambda choice: -float(costs.share(choice)))


def _float_names(costs: CostModel, choice: Choices) -> list[str]:
    return [name for name, in_int8 in zip(costs.names, choice, strict=True) if not in_int8]
