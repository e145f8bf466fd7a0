"""Read a YOLO dataset: pair its images with their label files."""

import itertools
import os
from collections import Counter
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from trteval.data.dataset import Category, Dataset, Sample
from trteval.data.names import NAMES_FILES, find_names
from trteval.data.paths import absolute, find_images, folded, image_ids, relative_names, subfolder
from trteval.data.selection import measure
from trteval.data.splits import choose_splits, kind_of, split_of
from trteval.data.yolo.data_yaml import DataYaml, list_images
from trteval.data.yolo.labels import read_labels
from trteval.errors import InputError, examples
from trteval.progress import log
from trteval.settings.data import DataSettings

_UNCLAIMED = "label files with no image, ignored"


def read_yolo(path: Path, settings: DataSettings) -> Dataset:
    """From a `data.yaml`. The option `images` stands in for its splits."""
    config = DataYaml(path)
    names = config.names
    if settings.images and settings.splits:
        raise InputError(f"{path}: --images stands in for its splits, so leave --split out.")
    splits = [] if settings.images else config.splits(settings.splits)
    sources = [settings.images] if settings.images else config.sources(splits)
    log.info("Images from %s", listed := ", ".join(map(str, sources)))
    found = (image for one in sources for image in list_images(one, settings.may_be_partial))
    if not (images := list(dict.fromkeys(found))):
        raise InputError(f"{path}: there are no images in {listed}.")
    labels = _LabelFiles(images)
    if not any(labels.files):
        raise InputError(
            f"{path}: none of its {len(images):,} images has a label file. For {images[0]}, "
            f"expected {_labels_folder(images[0].parent) / images[0].stem}.txt."
        )
    dataset = _read(path, labels, names, splits, settings)
    if all(source.is_dir() for source in sources):  # a list may name only some of a folder
        dataset.count_repair(_UNCLAIMED, labels.unclaimed)
    return dataset


def read_yolo_folder(folder: Path, settings: DataSettings) -> Dataset | None:
    """Images and text labels with no `data.yaml`. None where it holds no such labels."""
    home = absolute(folder)
    splits, images, is_listed = _images_of_splits(folder, settings)
    labels = _LabelFiles(images)
    places = list(dict.fromkeys(file.parent for file in labels.files if file))
    inside = [place for place in places if is_listed or place.is_relative_to(home)]
    if not inside:
        if places:
            whole = os.path.commonpath([home, *places])
            log.warning(
                "%s holds labels for these images. For mAP, give --data %s.", places[0], whole
            )
        return None
    if names := find_names([home, *inside], settings.names):
        dataset = _read(folder, labels, names, splits, settings)
        dataset.count_repair(_UNCLAIMED, 0 if is_listed else labels.unclaimed)
        return dataset
    fault = (
        f"{folder}: it has YOLO label files, but no data.yaml or classes.txt to name the classes"
    )
    if settings.need_labels:
        raise InputError(f"{fault}. Give --names a file with one name to a line.")
    log.warning("%s. Without --names they are not read.", fault)
    return None


def _images_of_splits(folder: Path, settings: DataSettings) -> tuple[list[str], list[Path], bool]:
    """By folders or else, as Darknet has them, by lists. Also says whether it was by lists."""
    home, defaults = absolute(folder), ("val", "test")
    split_by_image = {i: split_of(i.relative_to(home).parts[:-1]) for i in find_images(home)}
    stems = {image.stem for image in split_by_image}
    lists = {
        file.stem: file
        for file in home.glob("*.txt")
        if (kind_of(file.stem) or file.stem in settings.splits) and file.stem not in stems
    }
    by_lists = lists and not any(split_by_image.values())
    if by_lists and (splits := choose_splits(folder, lists, settings.splits, defaults)):
        listed = (list_images(lists[split], settings.may_be_partial) for split in splits)
        return splits, list(dict.fromkeys(itertools.chain(*listed))), True
    splits = choose_splits(folder, split_by_image.values(), settings.splits, defaults)
    images = [image for image, split in split_by_image.items() if not splits or split in splits]
    return splits, images, False


class _LabelFiles:
    """Each image's label file: in the parallel `labels` folder, or else beside it."""

    def __init__(self, images: list[Path]) -> None:
        @cache
        def texts_for(folder: Path) -> list[dict[str, Path]]:
            return [_texts(_labels_folder(folder)), _texts(folder)]

        def find(image: Path) -> Path | None:
            keys = (image.stem, folded(image.stem))
            found = (texts.get(key) for texts in texts_for(image.parent) for key in keys)
            return next(filter(None, found), None)

        self.images, self.files = images, list(map(find, images))
        used = {file.parent for file in self.files if file}
        every = {file for folder in used for file in _texts(folder).values()}
        self.unclaimed = len(every - set(self.files))


def _read(
    source: Path, labels: _LabelFiles, names: list[str], splits: list[str], settings: DataSettings
) -> Dataset:
    if shared := [str(file) for file, count in Counter(labels.files).items() if file and count > 1]:
        raise InputError(
            f"{source}: images that differ only in their extension or case share a label file: "
            f"{examples(shared, 3)}. Rename or remove one of each."
        )
    files, repairs, samples = relative_names(labels.images), Counter[str](), []
    for id_, file, image, text in zip(
        image_ids(files), files, labels.images, labels.files, strict=True
    ):
        size = measure(image, settings)
        samples.append(
            Sample(id_, str(file), size, read_labels(text, size, len(names), repairs), image)
        )
    categories = [Category(index, name) for index, name in enumerate(names)]
    return Dataset(source, "yolo", categories, samples, repairs, splits)


def is_label_file(path: Path) -> bool:
    others = (*NAMES_FILES, "readme*", ".*")
    name = path.name.lower()
    return name.endswith(".txt") and not any(fnmatch(name, pattern) for pattern in others)


def _texts(folder: Path) -> dict[str, Path]:
    """By their stems, and by those as Windows compares them."""
    files = list(filter(is_label_file, folder.glob("*")))
    return {folded(file.stem): file for file in files} | {file.stem: file for file in files}


def _labels_folder(folder: Path) -> Path:
    for images in (folder, *folder.parents):
        if images.name.lower() == "images":
            labels = subfolder(images.parent, "labels") or images.with_name("labels")
            return labels / folder.relative_to(images)
    return folder
