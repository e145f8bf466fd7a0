"""Images without their labels, and a seeded sample of them for calibration."""

import random
from dataclasses import dataclass
from pathlib import Path

from trteval.data.coco.annotations import read_coco
from trteval.data.dataset import Dataset, Labels, Sample
from trteval.data.paths import IMAGE_SUFFIXES, find_images
from trteval.data.selection import measure
from trteval.data.splits import choose_splits, split_of
from trteval.data.yolo.data_yaml import DataYaml, list_images
from trteval.errors import InputError
from trteval.progress import log
from trteval.settings.conversion import Sampling
from trteval.settings.data import DataSettings
from trteval.system import yaml_file
from trteval.system.files import sha256_of_file

FEW_CALIBRATION_IMAGES = 50


@dataclass(frozen=True)
class ImageFile:
    path: str
    sha256: str

    def is_unchanged(self) -> bool:
        return Path(self.path).is_file() and sha256_of_file(Path(self.path)) == self.sha256


def read_folder(folder: Path, settings: DataSettings) -> Dataset:
    """A dataset with no labels, and with no categories until a model gives it its own."""
    files = {path.relative_to(folder): path for path in find_images(folder)}
    splits = choose_splits(folder, (split_of(f.parts[:-1]) for f in files), settings.splits, ())
    samples = [
        Sample(file.as_posix(), file.as_posix(), measure(path, settings), Labels.none(), path)
        for file, path in files.items()
        if not splits or split_of(file.parts[:-1]) in splits
    ]
    return Dataset(folder, "images", [], samples, splits=splits)


def calibration_sample(source: Path, sampling: Sampling) -> list[ImageFile]:
    """Distinct images in the order of their hashes, so that their names do not matter."""
    paths = sorted(set(_images_of(source)))
    if not paths:
        raise InputError(
            f"{source}: there are no images here. Give --calib a folder, a list or a dataset of "
            "images like those that the model will see."
        )
    random.Random(sampling.seed).shuffle(paths)
    chosen: dict[str, Path] = {}
    while paths and len(chosen) < sampling.samples:
        path = paths.pop()
        chosen.setdefault(sha256_of_file(path), path)
    if len(chosen) < FEW_CALIBRATION_IMAGES:
        log.warning("%s", few_images_warning(len(chosen)))
    return [ImageFile(str(path.absolute()), sha256) for sha256, path in sorted(chosen.items())]


def few_images_warning(images: int) -> str:
    return (
        f"Too few calibration images: {images} distinct, where {FEW_CALIBRATION_IMAGES} or more "
        "are needed to cover the scenes and the lighting that the model will see."
    )


def _images_of(source: Path) -> list[Path]:
    if (source / "data.yaml").is_file():
        source /= "data.yaml"
    suffix = source.suffix.lower() if source.is_file() else ""
    if suffix in yaml_file.SUFFIXES:
        return DataYaml(source).training_images()
    if suffix == ".json":
        return read_coco(source).paths
    return [source] if suffix in IMAGE_SUFFIXES else list_images(source)
