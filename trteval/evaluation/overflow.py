"""Name the tensor at which a model that gives NaN or infinity first overflows FP16."""

from contextlib import suppress

from trteval.errors import InputError
from trteval.model.detector import Detector
from trteval.model.onnx_file import OnnxFile
from trteval.quantization.fp16_ranges import FP16_MAX, first_not_finite, first_overflow
from trteval.run.folder import RunData, scoreless
from trteval.settings.nms import NmsSettings

_ADVICE = "`trteval quantize --precision fp16 --calib IMAGES` keeps such operators in FP32."


def overflow_warnings(
    graph: OnnxFile, detector: Detector, found: RunData, nms: NmsSettings, exif: bool
) -> list[str]:
    """Look at the first image with non-finite outputs, or else at the first without any score."""
    spoiled = [n for n, image in enumerate(found.images) if image.nms and image.nms.nonfinite]
    spoiled += scoreless(found, nms)
    if detector.precision == "fp32" or not spoiled:
        return []
    sample, path = found.dataset.samples[spoiled[0]], found.dataset.paths[spoiled[0]]
    [pixels] = detector.letterboxed([path], exif)
    image = detector.in_fp32.network_input(pixels.repeat(graph.input_axes[0] or 1, 0))
    with suppress(InputError):  # its graph does not run on the CPU
        if first := first_overflow(graph, {detector.input: image}):
            return [
                f"The first tensor that overflows FP16 is {first.tensor}, the output of "
                f"{first.node}. On {sample.file} it reaches {first.peak:.3g}, and FP16 ends at "
                f"{FP16_MAX:,.0f}. {_ADVICE}"
            ]
        if first := first_not_finite(graph, {detector.input: image}):
            return [
                f"On {sample.file}, the first tensor with NaN or infinity is {first.tensor}, the "
                f"output of {first.node}. FP16 may have rounded what it reads to 0. {_ADVICE}"
            ]
    return []
