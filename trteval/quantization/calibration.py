"""Measure a model's activation ranges, or find them in a file or in `calib/`."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trteval.backends import conventions
from trteval.backends.base import Backend
from trteval.backends.onnxruntime.backend import OrtBackend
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
from trteval.settings.conversion import ConversionSettings, Sampling
from trteval.settings.data import Preprocessing
from trteval.settings.nms import DEPLOYED
from trteval.system.files import sha256_of_file, write_atomically
from trteval.system.grouping import spread
from trteval.system.json_files import has_format, to_json, to_plain
from trteval.system.results import Result

_FP16_IMAGES = 64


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
        resize=source.detector.input_format.resize,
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
            if ranges.conditions.key(ranges.images) == key and ranges.gains is not None:
                log.info("Reusing %s", stored)
                return Calibration(stored, replace(ranges, images=images), reused=True)
    _check_input(source, [Path(image.path) for image in images], progress)
    ranges = measure_ranges(source, conditions, images, progress)
    path = folder / f"{source.path.stem[:80]}-{sampling.method}-{key}.json"
    write_atomically(path, to_json(ranges))
    return Calibration(path, ranges, reused=False)


def fp16_images(conversion: ConversionSettings, every: int) -> list[Path]:
    """Choose the images on which FP16's ranges are measured: those of --calib, if it has any."""
    calib = conversion.calib
    if not calib or is_cache(calib) or has_format(calib, FORMAT):
        return list(conversion.some_images)
    images = calibration_sample(calib, Sampling(samples=_FP16_IMAGES), every)
    return [Path(image.path) for image in images]


def _check_input(source: FloatModel, paths: list[Path], progress: Progress) -> None:
    """Stop if the model finds almost nothing in these images, and another input clearly works."""
    detector = source.described
    if detector.head.graph_nms and detector.head.graph_nms.is_plugin:
        return

    def open_with(how: Preprocessing) -> Backend:
        fed = detector.fed(detector.input_format, how)
        return OrtBackend(source.file, fed, [DEPLOYED], threads=0, for_latency=True)

    sample = conventions.Sample(spread(paths, conventions.IMAGES), source.preprocessing)
    with closing(open_with(source.preprocessing)) as backend:
        works = conventions.works_on(backend, sample)
    if not works:
        conventions.refuse_wrong_input(detector, open_with, sample, progress)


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
