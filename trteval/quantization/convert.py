"""Put the steps together: from a model, and for INT8 its ranges, to a finished ONNX file."""

from collections.abc import Collection, Sequence
from pathlib import Path

import onnx

from trteval.errors import InputError
from trteval.model.onnx_file import OnnxFile
from trteval.model.provenance import METADATA_KEY, FloatLayer, Int8Summary, Provenance, fingerprints
from trteval.progress import Progress
from trteval.quantization.float_model import FloatModel
from trteval.quantization.fp16 import FP16_MAX, to_fp16
from trteval.quantization.int8 import set_parameters, write_qdq
from trteval.quantization.prepare import as_plain_fp32, at_opset
from trteval.quantization.ranges import Ranges
from trteval.quantization.refit import refit
from trteval.quantization.selection import choose_int8
from trteval.system.files import sha256_of

_FP16_SCALES_OPSET = 19


def convert_float(model: OnnxFile, precision: str) -> OnnxFile:
    plain = as_plain_fp32(model)
    converted = to_fp16(plain, model.path) if precision == "fp16" else plain
    return with_provenance(converted, model, Provenance(source_sha256=model.sha256))


def over_fp16(quantised: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    return to_fp16(at_opset(quantised, _FP16_SCALES_OPSET, path), path)


class Int8Maker:
    """Makes INT8 graphs of one model. A set of convolutions is known by their positions."""

    def __init__(self, source: FloatModel, ranges: Ranges, base: str) -> None:
        if base == "fp16" and ranges.peak > FP16_MAX:
            raise InputError(
                f"{source.path}: an activation reaches {ranges.peak:.3g}, and FP16 ends at "
                f"{FP16_MAX:,.0f}. Quantise it with --base fp32."
            )
        self.source, self.ranges, self.base, self.layout = source, ranges, base, source.layout
        self.can_refit = all(image.is_unchanged() for image in ranges.images)

    def choose(self, least_share: float, start: Collection[int] | None = None) -> set[int]:
        # Where harm could not be measured, the output convolutions are the best guess.
        feeding = {source for source, _ in self.layout.links}
        guess = {conv.output: float(conv.at not in feeding) for conv in self.layout.convs}
        return choose_int8(self.layout, self.ranges.harm or guess, least_share, start)

    def make(
        self, int8: Collection[int], progress: Progress, tuning_sha256s: Sequence[str] = ()
    ) -> OnnxFile:
        source, ranges = self.source, self.ranges
        model = write_qdq(self.layout, int8, ranges.limits)
        if self.can_refit:
            paths = [Path(image.path) for image in ranges.images]
            for conv, parameters in refit(source, int8, ranges.limits, paths, progress):
                set_parameters(model.graph, conv, parameters)
        if self.base == "fp16":
            model = over_fp16(model, source.path)
        provenance = Provenance(
            source_sha256=source.file.sha256,
            calibration_images=fingerprints(image.sha256 for image in ranges.images),
            tuning_images=fingerprints(tuning_sha256s),
            unfitted=not self.can_refit,
            int8=Int8Summary(
                share=self.layout.share(int8),
                borders=self.layout.borders(int8),
                float_layers=self._float_layers(int8),
                harm_measured=ranges.harm is not None,
            ),
        )
        return with_provenance(model, source.file, provenance)

    def _float_layers(self, int8: Collection[int]) -> list[FloatLayer]:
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


def with_provenance(model: onnx.ModelProto, source: OnnxFile, provenance: Provenance) -> OnnxFile:
    onnx.helper.set_model_props(model, {**source.metadata, METADATA_KEY: provenance.to_text()})
    return OnnxFile(source.path, sha256_of(model.SerializeToString()), model)
