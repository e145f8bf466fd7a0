"""Put the steps together: from a model and its ranges to a finished INT8 file."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.errors import InputError
from trteval.model.describe import input_to_remember
from trteval.model.detector import DETR
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import open_part
from trteval.model.provenance import (
    FloatLayer,
    HarmfulLayer,
    Int8Summary,
    Provenance,
    fingerprints,
)
from trteval.progress import Progress
from trteval.quantization.cost import Choices, CostModel
from trteval.quantization.float_model import FloatModel
from trteval.quantization.fp16_ranges import FP16_MAX, unfit_tensors
from trteval.quantization.gains import drop_idle_gains
from trteval.quantization.harm import Reference
from trteval.quantization.int8 import set_parameters, write_qdq
from trteval.quantization.ranges import Ranges
from trteval.quantization.refit import refit
from trteval.quantization.score_level import level_scores
from trteval.quantization.selection import choose_int8, held_in_float
from trteval.quantization.to_float import over_fp16, with_provenance
from trteval.settings.conversion import DEFAULT_BORDERS, DEFAULT_SHARE, Int8Recipe
from trteval.system.grouping import spread

_METER_IMAGES, _FP16_IMAGES = 32, 8


@dataclass(frozen=True, kw_only=True)
class QuantizedLayer:
    """A convolution. `harm` is what it does in INT8, and `reason` why it is not, if it is not.

    `cost` is the estimated time that it alone would add in FP16, with its borders, as a share of an
    FP16 engine's.
    """

    name: str
    precision: str
    harm: float | None
    harm_share: float | None
    work_share: float
    cost: float
    reason: str | None


class Int8Maker:
    """Makes INT8 graphs of one model. A choice says which of its convolutions are in INT8."""

    def __init__(self, source: FloatModel, ranges: Ranges, recipe: Int8Recipe, base: str) -> None:
        """`base` is taken unless the recipe names one."""
        source = source.evened(ranges.gains)
        self.source, self.ranges, self.recipe = source, ranges, recipe
        self.base, self.layout, self.costs = recipe.base or base, source.layout, source.costs
        if self.base == "fp16" and ranges.peak > FP16_MAX:
            raise InputError(
                f"{source.path}: an activation reaches {ranges.peak:.3g}, and FP16 ends at "
                f"{FP16_MAX:,.0f}. Quantise it with --base fp32."
            )
        self.can_refit = all(image.is_unchanged() for image in ranges.images)
        self.input = input_to_remember(
            source.file, source.detector.size[::-1], source.preprocessing
        )
        self.most = source.is_scored
        self.hold(recipe.keep_float)
        # Where harm could not be measured, the output convolutions are the best guess.
        guess = {conv.output: float(conv in self.layout.last_convs) for conv in self.layout.convs}
        self._harms = np.array([(ranges.harm or guess)[conv.output] for conv in self.layout.convs])
        self._rescalings = ranges.rescalings if self.can_refit else {}

    def hold(self, patterns: Sequence[str]) -> None:
        """Keep these convolutions in float, in every choice from now on."""
        held = held_in_float(self.source.file, patterns)
        self.most = self.most & [conv.name not in held for conv in self.layout.convs]

    def choose(self) -> Choices:
        """As the recipe says."""
        if self.recipe.float_layers is not None:
            return np.array([name not in self.recipe.float_layers for name in self.costs.names])
        least, borders = self.recipe.min_int8, self.recipe.max_borders
        if least is None:
            least, borders = DEFAULT_SHARE, DEFAULT_BORDERS if borders is None else borders
        return self.least_harmful(self.costs, least, borders)

    def least_harmful(self, costs: CostModel, least_share: float, borders: int | None) -> Choices:
        """Choose within these bounds, which do not count the branches that are not scored."""
        scored = self.source.is_scored
        if borders is not None:
            borders += int(costs.borders(scored))
        least_share *= float(costs.share(scored)) - 1e-9  # so that all of them are enough
        return choose_int8(costs, self.harm, self.most, least_share, borders)

    def harm(self, choices: Choices) -> Floats:
        """The sum of each INT8 convolution's own."""
        total = choices @ self._harms
        for name, one in self._rescalings.items():
            readers = self._readers(name)
            total -= (
                choices[..., readers].all(-1) * self._harms[readers].sum() * (1 - one.harm_left)
            )
        return np.asarray(total)

    def make(
        self, choice: Choices, progress: Progress, tuning_sha256s: Sequence[str] = ()
    ) -> OnnxFile:
        source, ranges, costs = self.source, self.ranges, self.costs
        int8 = set(itertools.compress(costs.places, choice))
        # A float reader would only lose by a rescaling.
        rescalings = {
            n: one for n, one in self._rescalings.items() if choice[self._readers(n)].all()
        }
        limits = ranges.limits | {name: one.limit for name, one in rescalings.items()}
        model = write_qdq(self.layout, int8, limits)
        if self.can_refit:
            paths = [Path(image.path) for image in ranges.images]
            for conv, parameters in refit(source, int8, limits, rescalings, paths, progress):
                set_parameters(model.graph, conv, parameters)
            level_scores(source, model, paths, progress)
        drop_idle_gains(model.graph, ranges.gains)
        kept = None
        if self.base == "fp16":
            model, kept = over_fp16(model, self._unfit_for_fp16, source.path)
        layers = self.layers(choice)
        harms = {one: one.harm for one in layers if one.harm and not one.reason}
        provenance = Provenance(
            source_sha256=source.file.sha256,
            calibration_images=fingerprints(image.sha256 for image in ranges.images),
            tuning_images=fingerprints(tuning_sha256s or self.recipe.tuning_images),
            unfitted=not self.can_refit,
            input=self.input,
            kept_fp32=kept or None,
            int8=Int8Summary(
                share=float(costs.share(choice)),
                borders=int(costs.borders(choice)),
                border_bytes=int(costs.border_bytes(choice, self.base)),
                estimated_time=float(costs.time(choice, self.base)),
                float_layers=[
                    FloatLayer(one.name, one.work_share, one.harm_share, one.reason)
                    for one in layers
                    if one.reason
                ],
                most_harmful=[
                    HarmfulLayer(one.name, one.work_share, harms[one] / sum(harms.values()))
                    for one in heapq.nlargest(5, harms, harms.__getitem__)
                ],
                harm_measured=ranges.harm is not None,
            ),
        )
        return with_provenance(model, source.file, provenance)

    def layers(self, choice: Choices) -> list[QuantizedLayer]:
        costs, everything = self.costs, np.ones_like(choice)
        alone = np.eye(len(choice), dtype=bool)
        harms = self._harms.copy()
        for name, one in self._rescalings.items():
            harms[self._readers(name)] *= one.harm_left
        shares, works = harms / (harms.sum() or 1), costs.share(alone)
        added = costs.time(~alone) - costs.time(everything)
        joins = (shares < works) & (costs.borders(choice | alone) >= costs.borders(choice))

        def reason(n: int) -> str:
            if not self.source.is_scored[n]:
                return "feeds only outputs that are not scored"
            if not self.most[n]:
                return "--keep-float"
            if joins[n]:
                return "joins float layers"
            if not self.ranges.harm:
                return "gives the output"
            return f"{shares[n] / works[n]:.1f} times the mean harm for its work"

        return [
            QuantizedLayer(
                name=name,
                precision="int8" if choice[n] else self.base,
                harm=float(harms[n]) if self.ranges.harm else None,
                harm_share=float(shares[n]) if self.ranges.harm else None,
                work_share=float(works[n]),
                cost=float(added[n]),
                reason=None if choice[n] else reason(n),
            )
            for n, name in enumerate(costs.names)
        ]

    def harm_meter(self) -> Callable[[OnnxFile], float | None]:
        """What measures a graph's harm on some of the calibration images, if it can."""
        source, output = self.source, self.source.detector.head.output
        paths = [Path(image.path) for image in self.ranges.images[-_METER_IMAGES:]]

        def outputs(model: onnx.ModelProto) -> Iterator[Floats]:
            run = open_part(model, source.blank, [output], source.path)
            return (run(image)[output] for image in source.inputs(paths if self.can_refit else []))

        reference = Reference(
            source.detector.head,
            outputs(source.probe.model),
            source.classes,
            source.described.family == DETR,
        )
        return lambda graph: (
            reference.harm(outputs(source.as_probe(graph.proto))) if reference.mass else None
        )

    @cached_property
    def _unfit_for_fp16(self) -> dict[str, str]:
        images = spread(self.ranges.images, _FP16_IMAGES if self.can_refit else 0)
        inputs = self.source.inputs([Path(image.path) for image in images])
        return unfit_tensors(self.source.probe.model, inputs, self.source.path)

    def _readers(self, tensor: str) -> list[int]:
        return [n for n, conv in enumerate(self.layout.convs) if conv.input == tensor]
