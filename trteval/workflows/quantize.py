"""`trteval quantize`."""

from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from trteval.engine.file import ENGINE_SUFFIXES
from trteval.errors import InputError
from trteval.evaluation.tuning import tuning_on
from trteval.progress import Progress, silent
from trteval.quantization.calibration import obtain_ranges
from trteval.quantization.convert import Int8Maker, convert_float
from trteval.quantization.float_model import FloatModel
from trteval.quantization.quantized import Quantized, write_converted
from trteval.quantization.search import search
from trteval.runtime.models import load_graph, warn_of_conversion, warn_of_faults
from trteval.settings.conversion import NEEDS_CALIBRATION, PRECISIONS, Int8Settings, Sampling
from trteval.settings.data import DataSettings, Preprocessing
from trteval.settings.option import given_flags, resolve
from trteval.system.files import PathLike, check_target
from trteval.workflows import arguments
from trteval.workflows.keywords import QuantizeOptions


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
    arguments.require_known(options, QuantizeOptions)
    _check_options(precision, options)
    settings = arguments.run_settings({**options, "precision": precision})
    int8, sampling = resolve(Int8Settings, options), arguments.sampling_settings(options)
    progress("Loading", 0, 0)
    source, target = load_graph(Path(model), "quantize"), Path(out)
    if target.suffix.lower() in ENGINE_SUFFIXES:
        raise InputError(f"{target}: quantize writes ONNX. For an engine, use build --precision.")
    check_target(target, overwrite, inputs=[source.path, *source.weight_files])
    if not (calib := settings.conversion.calib):
        return write_converted(convert_float(source, "fp16"), target, "fp16")

    ready, tuning, record = FloatModel(source, settings.imgsz, settings.preprocessing), None, None
    if int8.tune_data and int8.max_drop is not None:
        reading = arguments.data_settings(options)
        tuning = tuning_on(int8.tune_data, int8.max_drop, source, reading, settings.imgsz)
    calibration = obtain_ranges(ready, calib, sampling, settings.calib_folder, progress)
    maker = Int8Maker(ready, calibration.ranges, int8.base)
    if tuning:
        made, record = search(maker, tuning, int8.least_share, progress)
    else:
        made = maker.make(maker.choose(int8.least_share), progress)
    if passed := not record or record.passed:
        warn_of_faults(made)
        warn_of_conversion(made.provenance, made.precision)
    result = write_converted(made, target if passed else None, int8.base)
    return replace(result, ranges=str(calibration.path), search=record)


def _check_options(precision: str, options: QuantizeOptions) -> None:
    if precision not in PRECISIONS[1:]:
        raise InputError(f"--precision must be one of fp16, int8, not {precision!r}.")
    for_tuning = set(given_flags(DataSettings, options)) - set(given_flags(Preprocessing, options))
    if for_tuning and options.get("tune_data") is None:
        raise InputError(f"{min(for_tuning)} is for the search. Add --tune-data and --max-drop.")
    for_int8 = {*given_flags(Sampling, options), *given_flags(Int8Settings, options)}
    if precision == "fp16" and for_int8 - ({"--base"} if options.get("base") == "fp16" else set()):
        raise InputError(f"{min(for_int8)} is for INT8. Leave it out, or add --precision int8.")
    if precision == "int8" and options.get("calib") is None:
        raise InputError(NEEDS_CALIBRATION)
