"""`trteval quantize`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from typing_extensions import Unpack

from trteval.backends.tensorrt.file import ENGINE_SUFFIXES
from trteval.errors import InputError
from trteval.evaluation.tuning import tuning_on
from trteval.model.graph import conv_precisions
from trteval.preparation.conversion import int8_maker, to_float
from trteval.preparation.models import load_graph, warn_of_conversion, warn_of_faults
from trteval.progress import Progress, silent
from trteval.quantization.advice import advice_on
from trteval.quantization.quantized import Quantized, write_converted
from trteval.quantization.search import first_within_limit
from trteval.quantization.selection import held_in_float
from trteval.settings.conversion import (
    NEEDS_CALIBRATION,
    PRECISIONS,
    ConversionSettings,
    SearchSettings,
)
from trteval.settings.data import DataSettings, Preprocessing
from trteval.settings.option import given_flags, resolve
from trteval.system.files import PathLike, check_target
from trteval.workflows import arguments
from trteval.workflows.keywords import QuantizeOptions
from trteval.workflows.verb import verb


@verb
def quantize(
    model: PathLike,
    *,
    precision: str,
    out: PathLike,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[QuantizeOptions],
) -> Quantized:
    """Write `model` to `out` in FP16, or in INT8 as explicit Q/DQ.

    The arguments are the options of `trteval quantize`; `max_drop` is in AP points. A search that
    fails writes nothing, and returns a `path` of None. Raises `TrtevalError` when it cannot run.
    """
    _check_options(precision, options)
    wanted, sampling = resolve(SearchSettings, options), arguments.sampling_settings(options)
    is_implied = precision == options.get("base") == "fp16"
    keywords = {**options, "precision": precision, **({"base": None} if is_implied else {})}
    conversion = resolve(ConversionSettings, keywords, sampling=sampling)
    settings = arguments.run_settings(options, conversion=conversion)
    progress("Loading", 0, 0)
    source, target = load_graph(Path(model), "quantize", settings), Path(out)
    if target.suffix.lower() in ENGINE_SUFFIXES:
        raise InputError(f"{target}: quantize writes ONNX. For an engine, use build --precision.")
    check_target(target, overwrite, inputs=[Path(model), *source.weight_files])
    if not conversion.calibrates:
        return write_converted(to_float(source, conversion, settings), target, "fp16")

    held_in_float(source, conversion.recipe.keep_float)  # fails before the calibration
    tuning = None
    if wanted.tune_data and wanted.max_drop is not None:
        reading = arguments.data_settings(options)
        tuning = tuning_on(wanted.tune_data, wanted.max_drop, source, reading, settings.imgsz)
        sampling = replace(sampling, classes=tuning.classes)
        settings = replace(settings, conversion=replace(conversion, sampling=sampling))
    maker, ranges = int8_maker(source, settings, "fp32", progress)
    if tuning:
        made, record = first_within_limit(maker, tuning, progress)
    else:
        made, record = maker.make(maker.choose(), progress), None
    if passed := not record or record.passed:
        warn_of_faults(made)
        warn_of_conversion(made.provenance, made.precision)
    kinds = dict(conv_precisions(made.proto))
    in_int8 = np.array([kinds[name] == "int8" for name in maker.costs.names])
    return replace(
        write_converted(made, target if passed else None, maker.base),
        ranges=str(ranges),
        search=record,
        layers=maker.layers(in_int8),
        advice=advice_on(replace(made, path=target), maker.costs) if passed else [],
    )


def _check_options(precision: str, options: QuantizeOptions) -> None:
    if precision not in PRECISIONS[1:]:
        raise InputError(f"--precision must be one of fp16, int8, not {precision!r}.")
    for_tuning = set(given_flags(DataSettings, options)) - set(given_flags(Preprocessing, options))
    for_tuning -= {"--classes"} if precision == "int8" else set()
    if for_tuning and options.get("tune_data") is None:
        raise InputError(f"{min(for_tuning)} is for the search. Add --tune-data and --max-drop.")
    if precision == "fp16" and (flags := given_flags(SearchSettings, options)):
        raise InputError(f"{min(flags)} is for INT8. Leave it out, or add --precision int8.")
    if precision == "int8" and options.get("calib") is None:
        raise InputError(NEEDS_CALIBRATION)
