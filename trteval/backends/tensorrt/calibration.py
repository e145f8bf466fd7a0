"""What TensorRT's own calibrators work from: images, or a calibration cache of theirs."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from trteval.data.images.input_format import STANDARD, InputFormat
from trteval.data.unlabelled import calibration_sample
from trteval.errors import InputError, examples
from trteval.model.describe import input_format_of
from trteval.model.inputs import size_input_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.provenance import Provenance, fingerprints
from trteval.model.topology import Topology
from trteval.progress import log
from trteval.settings.conversion import ConversionSettings
from trteval.settings.runtime import RunSettings
from trteval.system.files import read_start, read_text, sha256_of, write_atomically
from trteval.system.json_files import to_json

# TensorRT's class, and its name in a cache's first line.
CALIBRATORS = {
    "entropy": ("IInt8EntropyCalibrator2", "EntropyCalibration2"),
    "minmax": ("IInt8MinMaxCalibrator", "MinMaxCalibration"),
}
_ENTRY = re.compile(r"(.+): [0-7][0-9a-f]{0,7}", re.IGNORECASE)  # a float32's bits


@dataclass(frozen=True)
class ImplicitCalibration:
    """With a `cache`, TensorRT reads no images."""

    kind: str
    provenance: Provenance
    images: list[str] = field(default_factory=list)
    cache: str = ""
    exif: bool = True
    input_format: InputFormat = STANDARD

    @property
    def sha256(self) -> str:
        """Of the content, wherever the images are. Stored engines are found again by it."""
        how = {"resize": self.input_format.resize, "exif": self.exif}
        content = {
            "kind": self.kind,
            "provenance": self.provenance.to_stored(),
            "images": [],
            "cache": self.cache,
            "preprocessing": how | ({"input": text} if (text := self.input_format.unusual) else {}),
        }
        return sha256_of(to_json(content))


def is_cache(path: Path) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?TRT-\d+-\w+Calibration", read_start(path)))


def uses_calibrator(conversion: ConversionSettings) -> bool:
    """Whether TensorRT itself is to calibrate."""
    has_cache = conversion.calibrates and conversion.calib and is_cache(conversion.calib)
    return bool(conversion.calibrator or has_cache)


def require_plain_input(model: OnnxFile) -> None:
    if model.takes_bytes or model.channels_last or size_input_of(model.proto.graph):
        raise InputError(
            f"{model.path}: --calibrator feeds one float input, with its channels first. Leave the "
            "option out, for trteval's own INT8."
        )


def implicit_calibration(model: OnnxFile, settings: RunSettings) -> ImplicitCalibration:
    """Gather the images or the cache that --calib names, for this FP32 graph."""
    wanted, how = settings.conversion, settings.preprocessing
    assert wanted.calib
    if is_cache(wanted.calib):
        return _from_cache(wanted.calib, model, wanted.calibrator)
    images = calibration_sample(wanted.calib, wanted.sampling, how.every)
    seen = fingerprints(image.sha256 for image in images)
    return ImplicitCalibration(
        kind=wanted.calibrator or "",
        provenance=Provenance(source_sha256=model.sha256, calibration_images=seen),
        images=[image.path for image in images],
        exif=how.exif,
        input_format=input_format_of(model, settings.imgsz, how),
    )


def _from_cache(path: Path, model: OnnxFile, kind: str | None) -> ImplicitCalibration:
    header, *lines = read_text(path, "calibration cache").strip().splitlines()
    again = "Give --calib the images, with --calibrator."
    kinds = [name for name, (_, word) in CALIBRATORS.items() if header.strip().endswith(word)]
    if not kinds or kind not in (None, *kinds):
        wanted = kind or " or ".join(CALIBRATORS)
        raise InputError(f"{path}: this cache is {header!r}, and not an {wanted} one. {again}")
    entries = [_ENTRY.fullmatch(line.rstrip()) for line in lines]
    if not all(entries):
        raise InputError(f"{path}: line {entries.index(None) + 2} is damaged. {again}")

    topology, known = Topology(model.proto.graph), {entry[1] for entry in entries if entry}
    inputs = dict.fromkeys(topology.nodes[at].input[0] for at in topology.convolutions)
    if missing := [name for name in inputs if name not in known]:
        raise InputError(
            f"{path}: this cache is another model's, or is cut off: it has no range for "
            f"{examples(missing, 3)}. {again}"
        )
    provenance, beside = Provenance(source_sha256=model.sha256), _provenance_path(path)
    if beside.exists():
        provenance = Provenance.from_text(read_text(beside, "file"), beside)
        if provenance.source_sha256 != model.sha256:
            raise InputError(f"{path}: this cache is another model's, as {beside} shows. {again}")
    cache = "".join(f"{line.rstrip()}\n" for line in (header, *lines))
    return ImplicitCalibration(kinds[0], provenance, cache=cache)


def store_cache(path: Path, cache: bytes, provenance: Provenance) -> None:
    write_atomically(_provenance_path(path), to_json(provenance))
    write_atomically(path, cache)
    log.info("Wrote TensorRT's calibration cache to %s", path)


def _provenance_path(cache: Path) -> Path:
    return cache.with_name(cache.name + ".json")
