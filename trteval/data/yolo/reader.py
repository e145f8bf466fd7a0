"""Read a YOLO dataset, with or without a `data.yaml`."""

import itertools
import os
from collections import Counter
from pathlib import Path

from trteval.data.dataset import Category, Dataset, Sample
from trteval.data.names import find_names, read_names
from trteval.data.paths import (
    absolute,
    find_images,
    image_ids,
    relative_names,
)
from trteval.data.selection import measure
from trteval.data.splits import VAL_OR_TEST, choose_splits, folder_split, kind_of
from trteval.data.yolo.data_yaml import DataYaml, list_images
from trteval.data.yolo.labels import read_labels
from trteval.data.yolo.pairing import LabelFiles, labels_apart, labels_folder
from trteval.errors import InputError, examples
from trteval.progress import log
from trteval.settings.data import DataSettings

_UNCLAIMED = "label files with no image, passed over"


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
    labels = LabelFiles(images)
    if settings.images and not any(labels.files):
        splits, labels = labels_apart(absolute(path).parent, absolute(settings.images), images, ())
    if not any(labels.files):
        raise InputError(
            f"{path}: none of its {len(images):,} images has a label file. For {images[0]}, "
            f"expected {labels_folder(images[0].parent) / images[0].stem}.txt."
        )
    dataset = _read(path, labels, names, splits, settings)
    if all(source.is_dir() for source in sources):  # a list may name only some of a folder
        dataset.count_repair(_UNCLAIMED, labels.unclaimed)
    return dataset


def read_yolo_folder(folder: Path, settings: DataSettings) -> Dataset | None:
    """Images and text labels with no `data.yaml`. None where it holds no such labels."""
    home = absolute(folder)
    splits, labels, is_listed = _files_of_splits(folder, settings)
    places = list(dict.fromkeys(file.parent for file in labels.files if file))
    if not (places and settings.use_labels):
        return None
    # A folder of images alone may have its labels beside it, and their names above both.
    whole = Path(os.path.commonpath([home, *places]))
    names = find_names([home, *places, whole], settings.names)
    if not names and (whole / "data.yaml").is_file():
        names = read_names(whole / "data.yaml")
    if not names:
        raise InputError(
            f"{places[0]}: it has YOLO label files, but no data.yaml or classes.txt to name the "
            "classes. Give --names a file with one name to a line."
        )
    dataset = _read(folder, labels, names, splits, settings)
    dataset.count_repair(_UNCLAIMED, 0 if is_listed else labels.unclaimed)
    return dataset


def _files_of_splits(folder: Path, settings: DataSettings) -> tuple[list[str], LabelFiles, bool]:
    """By folders or else, as Darknet has them, by lists. Also says whether it was by lists."""
    home, root = absolute(folder), absolute(settings.images or folder)
    split_by_image = {image: folder_split(image, root) for image in find_images(root)}
    stems = {image.stem for image in split_by_image}
    lists = {
        file.stem: file
        for file in home.glob("*.txt")
        if (kind_of(file.stem) or file.stem in settings.splits) and file.stem not in stems
    }
    by_lists = lists and not any(split_by_image.values())
    if by_lists and (splits := choose_splits(folder, lists, settings.splits, VAL_OR_TEST)):
        listed = (
            list_images(lists[one], settings.may_be_partial, settings.images) for one in splits
        )
        labels = LabelFiles(images := list(dict.fromkeys(itertools.chain(*listed))))
        if settings.images and not any(labels.files):
            labels = labels_apart(home, root, images, splits, is_listed=True)[1]
        return splits, labels, True
    near = LabelFiles(list(split_by_image)).files if settings.images else []
    if near and not any(file and file.is_relative_to(home) for file in near):
        return *labels_apart(home, root, list(split_by_image), settings.splits), False
    splits = choose_splits(folder, split_by_image.values(), settings.splits, VAL_OR_TEST)
    images = [image for image, split in split_by_image.items() if not splits or split in splits]
    return splits, LabelFiles(images), False


def _read(
    source: Path, labels: LabelFiles, names: list[str], splits: list[str], settings: DataSettings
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
