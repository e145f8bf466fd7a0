"""Convert a graph to the precision that was asked for, and keep the result in `engines/`."""

from pathlib import Path

import trteval
from trteval.backends.tensorrt.calibration import uses_calibrator
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.provenance import kept_words
from trteval.preparation.models import kept, place_for
from trteval.progress import Progress, log
from trteval.quantization.calibration import fp16_images, obtain_ranges
from trteval.quantization.convert import Int8Maker
from trteval.quantization.float_model import FloatModel
from trteval.quantization.search import Tuning, first_within_limit
from trteval.quantization.to_float import convert_float
from trteval.settings.conversion import ConversionSettings
from trteval.settings.runtime import RunSettings
from trteval.system.files import sha256_of, write_atomically
from trteval.system.json_files import to_json


def changes(model: OnnxFile, conversion: ConversionSettings) -> bool:
    """Whether the graph must be converted.

    An FP16 export is converted to FP16 too, since that takes its decode tail to FP32.
    """
    if conversion.precision != model.precision or conversion.calib or conversion.calibrator:
        return conversion.precision is not None
    return conversion.precision == "fp16" and model.provenance is None


def convert(
    model: OnnxFile,
    settings: RunSettings,
    int8_base: str,
    tuning: Tuning | None,
    progress: Progress,
) -> OnnxFile:
    """Make the graph that gives the wanted precision.

    `int8_base` is the type of an INT8 graph's float layers, unless the settings name one. Where
    TensorRT itself is to calibrate, the graph stays FP32.
    """
    wanted = settings.conversion
    if not wanted.calibrates:
        return _in_float(model, wanted, settings)
    if uses_calibrator(wanted):
        return _in_float(model, ConversionSettings(precision="fp32"), settings)
    maker, _ = int8_maker(model, settings, int8_base, progress)
    if tuning:  # the graph is kept even if the search failed, since other images give the verdict
        graph = kept(first_within_limit(maker, tuning, progress)[0], settings)
    else:
        graph = _cached_int8(maker, settings, progress)
    log.info("%s", graph.provenance and graph.provenance.int8)
    return graph


def int8_maker(
    model: OnnxFile, settings: RunSettings, int8_base: str, progress: Progress
) -> tuple[Int8Maker, Path]:
    """Calibrate, unless that has been done before. Also returns the file of the ranges."""
    wanted = settings.conversion
    assert wanted.calib
    source = FloatModel(model, settings.imgsz, settings.preprocessing, wanted.sampling.classes)
    found = obtain_ranges(source, wanted.calib, wanted.sampling, settings.calib_folder, progress)
    return Int8Maker(source, found.ranges, wanted.recipe, int8_base), found.path


def _in_float(model: OnnxFile, wanted: ConversionSettings, settings: RunSettings) -> OnnxFile:
    if not changes(model, wanted):
        return model
    graph = to_float(model, wanted, settings)
    if graph.provenance and graph.provenance.kept_fp32:
        log.info("%s", kept_words(graph.provenance.kept_fp32))
    return kept(graph, settings)


def to_float(model: OnnxFile, wanted: ConversionSettings, settings: RunSettings) -> OnnxFile:
    how = settings.preprocessing
    images = fp16_images(wanted, how.every)
    return convert_float(model, wanted.precision or model.precision, how, settings.imgsz, images)


def _cached_int8(maker: Int8Maker, settings: RunSettings, progress: Progress) -> OnnxFile:
    ranges, choice = maker.ranges, maker.choose()
    measured = [ranges.conditions.key(ranges.images), ranges.limits, ranges.rescalings, ranges.harm]
    recipe = [maker.can_refit, maker.base, choice.tolist(), maker.most.tolist()]
    recipe += [list(maker.recipe.tuning_images), maker.input, maker.source.classes]
    key = sha256_of(to_json([trteval.__version__, measured, recipe]))
    if (path := place_for(maker.source.file, "int8", key, settings)).exists():
        log.info("Reusing %s", path)
    else:
        graph = maker.make(choice, progress)
        write_atomically(path, graph.proto.SerializeToString())
    return load_onnx(path)
