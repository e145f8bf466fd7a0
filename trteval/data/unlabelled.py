"""Images without their labels, and a seeded sample of them that is known by its content."""

import logging
import random
from dataclasses import dataclass
from pathlib import Path

from trteval.data import yaml_file
from trteval.data.coco import read_coco
from trteval.data.data_yaml import DataYaml, list_images
from trteval.data.dataset import Dataset, Labels, Sample
from trteval.data.options import DataOptions
from trteval.data.paths import IMAGE_SUFFIXES, find_images
from trteval.data.selection import measure
from trteval.data.splits import choose_splits, split_of
from trteval.errors import InputError
from trteval.files import sha256_of_file

log = logging.getLogger(__name__)
_FEW_IMAGES = 50


@dataclass(frozen=True)
class ImageFile:
    path: str
    sha256: str

    def is_unchanged(self) -> bool:
        return Path(self.path).is_file() and sha256_of_file(Path(self.path)) == self.sha256


def read_folder(folder: Path, options: DataOptions) -> Dataset:
    """A dataset with no labels, and with no categories until a model gives it its own."""
    files = {path.relative_to(folder): path for path in find_images(folder)}
    splits = choose_splits(folder, (split_of(f.parts[:-1]) for f in files), options.splits, ())
    samples = [
        Sample(file.as_posix(), file.as_posix(), measure(path, options), Labels.none(), path)
        for file, path in files.items()
        if not splits or split_of(file.parts[:-1]) in splits
    ]
    return Dataset(folder, "images", [], samples, splits=splits)


def calibration_sample(
    source: Path, samples: int, seed: int, quiet: bool = False
) -> list[ImageFile]:
    """Distinct images in the order of their hashes, so that their names play no further part."""
    if samples < 1:
        raise InputError(f"--samples must be at least 1, not {samples}.")
    paths = sorted(set(_images_of(source)))
    if not paths:
        raise InputError(
            f"{source}: there are no images here. Give --calib a folder, a list or a dataset of "
            "images like those that the model will see."
        )
    random.Random(seed).shuffle(paths)
    chosen: dict[str, Path] = {}
    while paths and len(chosen) < samples:
        path = paths.pop()
        chosen.setdefault(sha256_of_file(path), path)
    if len(chosen) < _FEW_IMAGES and not quiet:
        log.warning(
            "Too few calibration images: %d distinct, where %d or more are needed to cover the "
            "scenes and the lighting that the model will see.",
            len(chosen),
            _FEW_IMAGES,
        )
    return [ImageFile(str(path.absolute()), sha256) for sha256, path in sorted(chosen.items())]


def _images_of(source: Path) -> list[Path]:
    if (source / "data.yaml").is_file():
        source /= "data.yaml"
    suffix = source.suffix.lower() if source.is_file() else ""
    if suffix in yaml_file.SUFFIXES:
        return DataYaml(source).training_images()
    if suffix == ".json":
        return read_coco(source).paths
    return [source] if suffix in IMAGE_SUFFIXES else list_images(source)
