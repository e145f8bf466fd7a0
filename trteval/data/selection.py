"""Narrow a dataset to the images that will be evaluated. The model plays no part in the choice."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trteval.data.batches import turn_for
from trteval.data.dataset import Dataset, Sample
from trteval.data.images import open_image, read_size
from trteval.data.letterbox import Size
from trteval.data.options import DataOptions
from trteval.data.paths import posix
from trteval.errors import InputError
from trteval.files import sha256_of
from trteval.workers import usable_cores

MISSING, UNREADABLE, NOT_DRAWN = "missing", "unreadable", "not in the subset"
UNKNOWN_SIZE = Size(0, 0)


def measure(path: Path, options: DataOptions) -> Size:
    """An image's size. It is unknown for one that `select` is going to leave out."""
    try:
        return read_size(path, options.exif)
    except InputError:
        if options.skip_bad_images or (options.subset and not os.path.isfile(path)):
            return UNKNOWN_SIZE
        raise


def select(dataset: Dataset, options: DataOptions) -> None:
    if options.may_be_partial:
        absent = [s for s in dataset.samples if s.path and not os.path.isfile(s.path)]
        dataset.leave_out(absent, MISSING)
    if options.subset:
        # By name, so that every format and every larger subset draws the same images.
        def lot(sample: Sample) -> str:
            return sha256_of(
                f"{options.subset_seed}/{posix(sample.file).stem or sample.id}".encode()
            )

        dataset.leave_out(sorted(dataset.samples, key=lot)[options.subset :], NOT_DRAWN)
    if options.skip_bad_images:
        with ThreadPoolExecutor(usable_cores()) as pool:
            pairs = zip(dataset.samples, pool.map(_decodes, dataset.samples), strict=True)
            dataset.leave_out([sample for sample, sound in pairs if not sound], UNREADABLE)


def _decodes(sample: Sample) -> bool:
    try:
        if sample.path:
            image = open_image(sample.path)
            with turn_for(image):
                image.decode()
    except InputError:
        return False
    return True
