"""Narrow a dataset to the images that will be evaluated. The model does not affect the choice."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trteval.data.dataset import Dataset, Sample
from trteval.data.images.batches import memory_guard
from trteval.data.images.decode import image_exists, open_image, read_size
from trteval.data.images.letterbox import Size
from trteval.data.images.video import frame_number
from trteval.data.paths import posix
from trteval.errors import InputError
from trteval.settings.data import DataSettings
from trteval.system.children import usable_cores
from trteval.system.files import sha256_of

MISSING, UNREADABLE, NOT_DRAWN = "missing", "unreadable", "not in the subset"
UNKNOWN_SIZE = Size(0, 0)


def measure(path: Path, settings: DataSettings) -> Size:
    """An image's size. It is unknown for one that `select` is going to leave out."""
    try:
        return read_size(path, settings.preprocessing.exif)
    except InputError:
        if settings.skip_bad_images or (settings.subset and not os.path.isfile(path)):
            return UNKNOWN_SIZE
        raise


def select(dataset: Dataset, settings: DataSettings) -> None:
    if settings.may_be_partial:
        absent = [s for s in dataset.samples if s.path and not image_exists(s.path)]
        dataset.leave_out(absent, MISSING)
    if settings.subset:
        # By name, so that every format and every larger subset draws the same images.
        def draw_order(sample: Sample) -> str:
            file = posix(sample.file)
            name = file.stem if frame_number(file) is None else sample.file
            return sha256_of(f"{settings.subset_seed}/{name or sample.id}".encode())

        dataset.leave_out(sorted(dataset.samples, key=draw_order)[settings.subset :], NOT_DRAWN)
    if settings.skip_bad_images:
        with ThreadPoolExecutor(usable_cores()) as pool:
            pairs = zip(dataset.samples, pool.map(_decodes, dataset.samples), strict=True)
            dataset.leave_out([sample for sample, sound in pairs if not sound], UNREADABLE)


def _decodes(sample: Sample) -> bool:
    try:
        if sample.path:
            image = open_image(sample.path)
            with memory_guard(image):
                image.decode()
    except InputError:
        return False
    return True
