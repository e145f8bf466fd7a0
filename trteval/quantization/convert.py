"""Put the steps together: from a model, and for INT8 its ranges, to a finished ONNX file."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from trteval.errors import InputError
from trteval.files import sha256_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.provenance import METADATA_KEY, Provenance, fingerprints
from trteval.progress import Progress
from trteval.quantization.fp16 import FP16_MAX, to_fp16
from trteval.quantization.int8 import set_parameters, write_qdq
from trteval.quantization.prepare import as_plain_fp32, at_opset
from trteval.quantization.ranges import Ranges
from trteval.quantization.refit import refit
from trteval.quantization.selection import choose_int8
from trteval.quantization.subject import Subject

log = logging.getLogger(__name__)
DEFAULT_SHARE = 0.85
_FP16_SCALES_OPSET = 19


@dataclass(frozen=True)
class FloatLayer:
    """Its shares are of all the convolutions' multiply-adds, and of all their harm."""

    name: str
    work_share: float
    harm_share: float | None
    reason: str


def convert_float(model: OnnxFile, precision: str) -> OnnxFile:
    plain = as_plain_fp32(model)
    converted = to_fp16(plain, model.path) if precision == "fp16" else plain
    return _sealed(converted, model, Provenance(source_sha256=model.sha256))


class Int8Maker:
    """Makes INT8 graphs of one model. A set of convolutions is known by their positions."""

    def __init__(self, subject: Subject, ranges: Ranges, base: str) -> None:
        if base == "fp16" and ranges.peak > FP16_MAX:
            raise InputError(
                f"{subject.path}: an activation reaches {ranges.peak:.3g}, and FP16 ends at "
                f"{FP16_MAX:,.0f}. Quantise it with --base fp32."
            )
        self.subject, self.ranges, self.base, self.layout = subject, ranges, base, subject.layout
        self.can_refit = all(image.is_unchanged() for image in ranges.images)
        if not self.can_refit:
            log.warning(
                "The images that these ranges came from have moved or changed, so the weights are "
                "rounded and not fitted, which is less exact. Give --calib the images if you can."
            )
        if ranges.harm is None:
            log.warning(
                "The model finds nothing in the calibration images, so harm cannot be measured "
                "and the ranges may be too narrow. Calibrate on images that show its objects."
            )

    def choose(self, least_share: float, start: Collection[int] | None = None) -> set[int]:
        # Unmeasured, the convolutions that give the output are the best guess.
        feeding = {source for source, _ in self.layout.links}
        guess = {conv.output: float(conv.at not in feeding) for conv in self.layout.convs}
        return choose_int8(self.layout, self.ranges.harm or guess, least_share, start)

    def make(
        self, int8: Collection[int], progress: Progress, tuning_sha256s: Sequence[str] = ()
    ) -> OnnxFile:
        subject, ranges = self.subject, self.ranges
        model = write_qdq(self.layout, int8, ranges.limits)
        if self.can_refit:
            paths = [Path(image.path) for image in ranges.images]
            for conv, parameters in refit(subject, int8, ranges.limits, paths, progress):
                set_parameters(model.graph, conv, parameters)
        if self.base == "fp16":
            model = to_fp16(at_opset(model, _FP16_SCALES_OPSET, subject.path), subject.path)
        provenance = Provenance(
            source_sha256=subject.file.sha256,
            calibration_images=fingerprints(image.sha256 for image in ranges.images),
            tuning_images=fingerprints(tuning_sha256s),
            unfitted=not self.can_refit,
        )
        return _sealed(model, subject.file, provenance)

    def float_layers(self, int8: Collection[int]) -> list[FloatLayer]:
        layout, harm, layers = self.layout, self.ranges.harm, []
        for conv in (conv for conv in layout.convs if conv.at not in int8):
            work, share = layout.share([conv.at]), None
            reason = "gives the output"
            if harm:
                share = harm[conv.output] / (sum(harm.values()) or 1)
                reason = f"{share / work:.1f} times the mean harm for its work"
                if share < work and layout.borders({*int8, conv.at}) >= layout.borders(int8):
                    reason = "joins float layers"
            layers.append(FloatLayer(conv.name, work, share, reason))
        return layers


def _sealed(model: onnx.ModelProto, source: OnnxFile, provenance: Provenance) -> OnnxFile:
    onnx.helper.set_model_props(model, {**source.metadata, METADATA_KEY: provenance.to_text()})
    return OnnxFile(source.path, sha256_of(model.SerializeToString()), model)
