"""`trteval calibrate`: measure a model's activation ranges, or find them in `calib/`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trteval.data.letterbox import AS_YOLOV5, Preprocessing
from trteval.data.unlabelled import calibration_sample
from trteval.engine.calibration import CALIB, is_cache
from trteval.errors import InputError, require_choice
from trteval.files import PathLike, check_target, write_atomically
from trteval.json_files import has_format, to_json, to_plain
from trteval.progress import Progress, silent
from trteval.quantization.histogram import METHODS
from trteval.quantization.ranges import (
    FORMAT,
    Conditions,
    Ranges,
    measure_ranges,
    read_ranges,
    require_fit,
)
from trteval.quantization.subject import Subject
from trteval.workflows.models import load_graph

log = logging.getLogger(__name__)
SAMPLES = 512


@dataclass(frozen=True)
class Calibration:
    """The ranges file at `path`, its content, and whether that was `reused` or just measured."""

    path: Path
    ranges: Ranges
    reused: bool

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {"file": str(self.path), "reused": self.reused, **to_plain(self.ranges)}


def calibrate(
    model: PathLike,
    calib: PathLike,
    *,
    method: str | None = None,
    samples: int | None = None,
    seed: int | None = None,
    imgsz: int | None = None,
    resize: str = AS_YOLOV5.resize,
    exif: bool = True,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Calibration:
    """Measure activation ranges on unlabelled images: a folder, a list or a dataset.

    The arguments are the options of `trteval calibrate`. Raises `TrtevalError` when it cannot run.
    """
    progress("Loading", 0, 0)
    subject = Subject(load_graph(Path(model), "calibrate"), imgsz, Preprocessing(resize, exif))
    target = None if out is None else Path(out)
    if target:
        check_target(target, overwrite, inputs=[subject.path, Path(calib)])
    found = obtain_ranges(subject, Path(calib), progress, method, samples, seed)
    if target:
        write_atomically(target, to_json(found.ranges))
    return Calibration(target or found.path, found.ranges, found.reused)


def obtain_ranges(
    subject: Subject,
    calib: Path,
    progress: Progress,
    method: str | None = None,
    samples: int | None = None,
    seed: int | None = None,
) -> Calibration:
    """`calib` is a ranges file, or images."""
    if is_cache(calib):
        raise InputError(
            f"{calib}: this is TensorRT's own calibration cache, which only its calibrators read. "
            "Give it to `trteval build` on TensorRT 8 or 10, or give --calib the images."
        )
    if has_format(calib, FORMAT):
        ranges = read_ranges(calib)
        require_fit(calib, ranges, subject)
        if method not in (None, ranges.conditions.method) or (samples, seed) != (None, None):
            raise InputError(
                f"{calib}: these ranges are measured already, so --method, --samples and --seed "
                "cannot apply. Leave them out, or give --calib the images."
            )
        return Calibration(calib, ranges, reused=True)

    require_choice("--method", method := method or METHODS[0], METHODS)
    images = calibration_sample(calib, SAMPLES if samples is None else samples, seed or 0)
    conditions = Conditions(
        model_sha256=subject.file.sha256,
        size=subject.detector.size,
        resize=subject.preprocessing.resize,
        exif=subject.preprocessing.exif,
        method=method,
    )
    key = conditions.key(images)
    path = CALIB / f"{subject.path.stem[:80]}-{method}-{key}.json"
    for stored in sorted(CALIB.glob(f"*-{key}.json")):
        try:
            ranges = read_ranges(stored)
            require_fit(stored, ranges, subject)
        except InputError:
            continue
        if ranges.conditions.key(ranges.images) == key:
            log.info("Reusing %s", stored)
            return Calibration(stored, replace(ranges, images=images), reused=True)
    ranges = measure_ranges(subject, conditions, images, progress)
    write_atomically(path, to_json(ranges))
    return Calibration(path, ranges, reused=False)
