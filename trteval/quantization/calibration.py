"""Measure a model's activation ranges, or find them in a file or in `calib/`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trteval.backends.tensorrt.calibration import is_cache
from trteval.data.unlabelled import calibration_sample
from trteval.errors import InputError
from trteval.progress import Progress, log
from trteval.quantization.float_model import FloatModel
from trteval.quantization.ranges import (
    FORMAT,
    Conditions,
    Ranges,
    measure_ranges,
    read_ranges,
    require_fit,
)
from trteval.settings.conversion import Sampling
from trteval.system.files import sha256_of_file, write_atomically
from trteval.system.json_files import has_format, to_json, to_plain
from trteval.system.results import Result


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    """The ranges file at `path`, its content, and whether that was `reused` or just measured."""

    path: Path
    ranges: Ranges
    reused: bool

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {"file": str(self.path), "reused": self.reused, **to_plain(self.ranges)}


def obtain_ranges(
    source: FloatModel, calib: Path, sampling: Sampling, folder: Path, progress: Progress
) -> Calibration:
    """`calib` is a ranges file, or images. `folder` keeps the ranges that are measured."""
    if is_cache(calib):
        raise InputError(
            f"{calib}: this is TensorRT's own calibration cache, which only its calibrators read. "
            "Give it to `trteval build` on TensorRT 8 or 10, or give --calib the images."
        )
    if has_format(calib, FORMAT):
        ranges = _read_for_a_test(calib, sampling)
        require_fit(calib, ranges, source)
        agreeing = {"--method"} if sampling.method == ranges.conditions.method else set()
        if set(sampling.given) - agreeing:
            raise InputError(
                f"{calib}: these ranges are measured already, so --method, --samples and a seed "
                "cannot apply. Leave them out, or give --calib the images."
            )
        return Calibration(calib, ranges, reused=True)

    images = calibration_sample(calib, sampling, (how := source.preprocessing).every)
    conditions = Conditions(
        model_sha256=source.file.sha256,
        size=source.detector.size,
        resize=how.resize,
        exif=how.exif,
        method=sampling.method,
        input=source.detector.input_format.unusual,
        seed=sampling.seed or None,
        classes=source.classes or None,
    )
    key = conditions.key(images)
    for stored in sorted(folder.glob(f"*-{key}.json")):
        with suppress(InputError):
            require_fit(stored, ranges := read_ranges(stored), source)
            if ranges.conditions.key(ranges.images) == key:
                log.info("Reusing %s", stored)
                return Calibration(stored, replace(ranges, images=images), reused=True)
    ranges = measure_ranges(source, conditions, images, progress)
    path = folder / f"{source.path.stem[:80]}-{sampling.method}-{key}.json"
    write_atomically(path, to_json(ranges))
    return Calibration(path, ranges, reused=False)


def calibration_hashes(calib: Path, sampling: Sampling, every: int) -> list[str]:
    """Hash all that a calibration would read. Raises InputError if that is the test's images."""
    if has_format(calib, FORMAT):
        _read_for_a_test(calib, sampling)
    if is_cache(calib) or has_format(calib, FORMAT):
        return [sha256_of_file(calib)]
    return [image.sha256 for image in calibration_sample(calib, sampling, every)]


def _read_for_a_test(path: Path, sampling: Sampling) -> Ranges:
    ranges = read_ranges(path)
    if shared := {image.sha256 for image in ranges.images}.intersection(dict(sampling.test_images)):
        raise InputError(
            f"{path}: these ranges were measured on {len(shared):,} of the test images, so the "
            "INT8 would look too good. Give --calib other images, such as the training set's."
        )
    return ranges
