"""`trteval quantize`: from an ONNX file to one in FP16 or INT8."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from trteval.errors import InputError, require_choice
from trteval.files import PathLike, check_target, write_atomically
from trteval.json_files import to_plain
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress, silent
from trteval.quantization.convert import DEFAULT_SHARE, FloatLayer, Int8Maker, convert_float
from trteval.quantization.subject import Subject
from trteval.workflows.arguments import DataArguments, dataset, known, names, preprocessing
from trteval.workflows.calibrate import obtain_ranges
from trteval.workflows.models import load_graph, pair_classes, warn_of_faults
from trteval.workflows.precision import NEEDS_CALIBRATION
from trteval.workflows.search import SEARCH_FLOOR, Search, search


@dataclass(frozen=True, kw_only=True)
class Quantized:
    """The file that was written. `path` and `sha256` are None when a search found none to write.

    `int8_share` is of the convolutions' multiply-adds, and `borders` counts the links between a
    float convolution and an INT8 one.
    """

    path: Path | None
    sha256: str | None
    precision: str
    base: str
    convolutions: int
    int8_share: float = 0.0
    borders: int = 0
    float_layers: list[FloatLayer] = field(default_factory=list)
    ranges: str | None = None
    search: Search | None = None

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        content = to_plain(self)
        return {"file": content.pop("path"), **content}


def quantize(
    model: PathLike,
    *,
    precision: str,
    out: PathLike,
    calib: PathLike | None = None,
    base: str | None = None,
    method: str | None = None,
    samples: int | None = None,
    seed: int | None = None,
    imgsz: int | None = None,
    min_int8: float | None = None,
    max_drop: float | None = None,
    tune_data: PathLike | None = None,
    class_map: Mapping[str, str] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[DataArguments],
) -> Quantized:
    """Write `model` to `out` in FP16, or in INT8 as explicit Q/DQ.

    The arguments are the options of `trteval quantize`; `max_drop` is in AP points. A search that
    fails writes nothing, and returns a `path` of None. Raises `TrtevalError` when it cannot run.
    """
    known(options, DataArguments)
    int8_options = (calib, method, samples, seed, min_int8, max_drop, tune_data)
    _check_options(precision, base, any(option is not None for option in int8_options), calib)
    for_tuning = (value for key, value in options.items() if key not in ("resize", "exif"))
    _check_search(max_drop, tune_data, min_int8, any([class_map, *for_tuning]))
    progress("Loading", 0, 0)
    source, target = load_graph(Path(model), "quantize"), Path(out)
    if target.suffix.lower() in (".engine", ".plan", ".trt"):
        raise InputError(f"{target}: quantize writes ONNX. For an engine, use build --precision.")
    check_target(target, overwrite, inputs=[source.path, *source.weight_files])
    if calib is None:
        return Quantized(**_write(convert_float(source, "fp16"), target), base="fp16")

    subject, tuning = Subject(source, imgsz, preprocessing(options)), None
    if tune_data is not None:
        labelled = dataset(tune_data, {**options, "class_map": class_map})
        tuning = labelled, pair_classes(labelled, subject.detector, names(options), class_map or {})
    calibration = obtain_ranges(subject, Path(calib), progress, method, samples, seed)
    maker = Int8Maker(subject, calibration.ranges, base or "fp32")
    int8: Collection[int]
    if tuning and max_drop is not None:
        floor = SEARCH_FLOOR if min_int8 is None else min_int8
        record, int8, made = search(maker, *tuning, max_drop / 100, floor, progress)
    else:
        int8 = maker.choose(DEFAULT_SHARE if min_int8 is None else min_int8)
        record, made = None, maker.make(int8, progress)
    return Quantized(
        **_write(made, None if record and not record.passed else target),
        base=maker.base,
        int8_share=maker.layout.share(int8),
        borders=maker.layout.borders(int8),
        float_layers=maker.float_layers(int8),
        ranges=str(calibration.path),
        search=record,
    )


def _write(model: OnnxFile, target: Path | None) -> dict[str, Any]:
    warn_of_faults(model)
    if target:
        write_atomically(target, model.proto.SerializeToString())
    return {
        "path": target,
        "sha256": model.sha256 if target else None,
        "precision": model.precision,
        "convolutions": len(conv_precisions(model.proto)),
    }


def _check_options(
    precision: str, base: str | None, has_int8_options: bool, calib: PathLike | None
) -> None:
    require_choice("--precision", precision, ("fp16", "int8"))
    require_choice("--base", base, (None, "fp32", "fp16"))
    if precision == "fp16" and (has_int8_options or base == "fp32"):
        raise InputError(
            "FP16 is neither calibrated nor searched, and has no other base. Leave those options "
            "out, or ask for --precision int8."
        )
    if precision == "int8" and calib is None:
        raise InputError(NEEDS_CALIBRATION)


def _check_search(
    max_drop: float | None, tune_data: PathLike | None, min_int8: float | None, has_extras: bool
) -> None:
    if (max_drop is None) != (tune_data is None) or (has_extras and tune_data is None):
        raise InputError(
            "The search needs both --max-drop, in AP points, and --tune-data, a labelled set that "
            "is not the one you will sign off on."
        )
    if max_drop is not None and not 0 <= max_drop < math.inf:
        raise InputError(f"--max-drop is in AP points, from 0 up, and cannot be {max_drop}.")
    if min_int8 is not None and not 0 < min_int8 <= 1:
        raise InputError(f"--min-int8 is a share above 0 and up to 1, such as 0.5, not {min_int8}.")
