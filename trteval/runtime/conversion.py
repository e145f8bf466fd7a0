"""Convert a graph to the precision that was asked for, and keep the result in `engines/`."""

from pathlib import Path

import trteval
from trteval.data.unlabelled import calibration_sample
from trteval.engine.calibration import from_cache, from_images, is_cache
from trteval.engine.jobs import Buildable
from trteval.engine.versions import TensorRT
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.progress import Progress, log
from trteval.quantization.calibration import obtain_ranges
from trteval.quantization.convert import Int8Maker, convert_float
from trteval.quantization.float_model import FloatModel
from trteval.quantization.search import Tuning, search
from trteval.runtime.models import kept, place_for
from trteval.settings.conversion import ConversionSettings
from trteval.settings.runtime import RunSettings
from trteval.system.files import sha256_of, write_atomically
from trteval.system.json_files import to_json


def uses_calibrator(conversion: ConversionSettings) -> bool:
    """Whether TensorRT itself is to calibrate."""
    return bool(conversion.calibrator or (conversion.calib and is_cache(conversion.calib)))


def changes(model: OnnxFile, conversion: ConversionSettings) -> bool:
    """An FP16 export is converted to FP16 too, since that takes its decode tail to FP32."""
    if conversion.precision != model.precision or conversion.calib or conversion.calibrator:
        return conversion.precision is not None
    return conversion.precision == "fp16" and model.provenance is None


def convert(
    model: OnnxFile,
    settings: RunSettings,
    trt: TensorRT | None,
    tuning: Tuning | None,
    progress: Progress,
) -> Buildable:
    """The graph that gives this precision on this TensorRT or, with none, on ONNX Runtime."""
    wanted = settings.conversion
    if wanted.calib is None:
        return Buildable(_in_float(model, wanted, settings))
    if trt and uses_calibrator(wanted):
        plain = _in_float(model, ConversionSettings(precision="fp32"), settings)
        if is_cache(wanted.calib):
            return Buildable(plain, True, from_cache(wanted.calib, plain, wanted.calibrator))
        images = calibration_sample(
            wanted.calib, wanted.sampling, (how := settings.preprocessing).every
        )
        return Buildable(plain, True, from_images(images, plain, wanted.calibrator or "", how))
    maker, _ = int8_maker(model, settings, trt, progress)
    if tuning:  # the last step's graph is kept even if it missed: other images give the verdict
        graph = kept(search(maker, tuning, progress)[0], settings)
    else:
        graph = _cached_int8(maker, settings, progress)
    log.info("%s", graph.provenance and graph.provenance.int8)
    return Buildable(graph, fp16_flag=_by_flags(trt) and not wanted.recipe.base)


def int8_maker(
    model: OnnxFile, settings: RunSettings, trt: TensorRT | None, progress: Progress
) -> tuple[Int8Maker, Path]:
    """And the file of its ranges."""
    wanted, source = settings.conversion, FloatModel(model, settings.imgsz, settings.preprocessing)
    assert wanted.calib
    found = obtain_ranges(source, wanted.calib, wanted.sampling, settings.calib_folder, progress)
    base = "fp16" if trt and not _by_flags(trt) else "fp32"
    return Int8Maker(source, found.ranges, wanted.recipe, base), found.path


def _by_flags(trt: TensorRT | None) -> bool:
    """Where flags set the precision, Q/DQ must be in FP32 and a flag lets the rest be FP16."""
    return bool(trt and trt.is_weakly_typed(needs_flags=False))


def _in_float(model: OnnxFile, wanted: ConversionSettings, settings: RunSettings) -> OnnxFile:
    if not changes(model, wanted):
        return model
    return kept(convert_float(model, wanted.precision or model.precision), settings)


def _cached_int8(maker: Int8Maker, settings: RunSettings, progress: Progress) -> OnnxFile:
    ranges, choice = maker.ranges, maker.choose()
    measured = [ranges.conditions.key(ranges.images), ranges.limits, ranges.rescalings, ranges.harm]
    recipe = [maker.can_refit, maker.base, choice.tolist(), maker.most.tolist()]
    recipe.append(list(maker.recipe.tuning_images))
    key = sha256_of(to_json([trteval.__version__, measured, recipe]))
    if (path := place_for(maker.source.file, "int8", key, settings)).exists():
        log.info("Reusing %s", path)
    else:
        graph = maker.make(choice, progress)
        write_atomically(path, graph.proto.SerializeToString())
    return load_onnx(path)
