"""Images without their labels, and a seeded sample of them for calibration."""

import os
import random
from dataclasses import dataclass
from pathlib import Path

from trteval.data.coco.annotations import read_coco
from trteval.data.dataset import Dataset, Labels, Sample
from trteval.data.images.decode import image_exists, image_sha256
from trteval.data.images.video import VIDEO_SUFFIXES, frame_path, open_video
from trteval.data.paths import IMAGE_SUFFIXES, find_files, find_images
from trteval.data.selection import measure
from trteval.data.splits import choose_splits, split_of
from trteval.data.yolo.data_yaml import DataYaml, list_images
from trteval.errors import InputError
from trteval.progress import log
from trteval.settings.conversion import Sampling
from trteval.settings.data import DataSettings
from trteval.system import yaml_file
from trteval.system.text import count

FEW_CALIBRATION_IMAGES = 50


@dataclass(frozen=True)
class ImageFile:
    path: str
    sha256: str

    def is_unchanged(self) -> bool:
        return image_exists(Path(self.path)) and image_sha256(Path(self.path)) == self.sha256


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


def find_videos(source: Path) -> list[Path]:
    """The file itself, or those in a folder that has no still images."""
    if not os.path.isdir(source):
        return [source] if source.suffix.lower() in VIDEO_SUFFIXES else []
    videos = find_files(source, VIDEO_SUFFIXES)
    return videos if videos and not find_images(source) else []


def read_videos(source: Path, videos: list[Path], every: int) -> Dataset:
    """As `read_folder`."""
    home, samples, notes = source.parent if source in videos else source, [], []
    for path in videos:
        video = open_video(path)
        for number in range(0, len(video), every):
            name = (frame := frame_path(path, number)).relative_to(home).as_posix()
            samples.append(Sample(name, name, video.size, Labels.none(), frame))
        if video.stated > len(video) * 1.02 + 5:
            notes.append(
                f"only {len(video):,} of the {video.stated:,} frames of {path.name} can be decoded"
            )
    taken = "every frame" if every == 1 else f"one frame in {every:,}"
    notes.insert(0, f"{taken} of {count(len(videos), 'video')}")
    return Dataset(source, "video", [], samples, notes=notes)


def calibration_sample(source: Path, sampling: Sampling, every: int = 1) -> list[ImageFile]:
    """Distinct images in the order of their hashes, so that their names do not matter."""
    videos = find_videos(source)
    paths = sorted(set(read_videos(source, videos, every).paths if videos else _images_of(source)))
    if not paths:
        raise InputError(
            f"{source}: there are no images here. Give --calib a folder, a list or a dataset of "
            "images like those that the model will see."
        )
    random.Random(sampling.seed).shuffle(paths)
    chosen: dict[str, Path] = {}
    while paths and len(chosen) < sampling.samples:
        path = paths.pop()
        chosen.setdefault(image_sha256(path), path)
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
