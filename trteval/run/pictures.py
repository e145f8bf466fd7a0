"""Find the pictures of a stored run, which may have moved."""

from functools import cached_property
from pathlib import Path

from trteval.data.dataset import Sample
from trteval.data.images.decode import read_size
from trteval.data.images.video import frame_number, frame_path
from trteval.data.paths import find_images, posix
from trteval.data.unlabelled import ImageFile, find_videos
from trteval.errors import InputError
from trteval.run.record import ImageRecord
from trteval.system.files import sha256_of_file


class Pictures:
    """Finds an image where it was, or else in `folder`: by its hash, or else by name and size."""

    def __init__(self, folder: Path | None) -> None:
        self._videos = find_videos(folder) if folder else []
        self._paths = find_images(folder) if folder and not self._videos else []

    def find(self, image: ImageRecord, sample: Sample, exif: bool) -> Path | None:
        name = posix(image.path or sample.file).name
        named = [path for path in self._paths if path.name == name]
        places = [Path(image.path)] if image.path else []
        if (number := frame_number(posix(sample.file))) is not None:
            video = posix(sample.file).parent.name
            named = [frame_path(path, number) for path in self._videos if path.name == video]
        if not image.sha256:  # `score` reads only the headers
            places += [] if named[1:] else named
            return next((path for path in places if _has_size(path, sample, exif)), None)
        for path in places + named:
            if ImageFile(str(path), image.sha256).is_unchanged():
                return path
        return self._by_hash.get(image.sha256)

    @cached_property
    def _by_hash(self) -> dict[str, Path]:
        return {sha256_of_file(path): path for path in self._paths}


def _has_size(path: Path, sample: Sample, exif: bool) -> bool:
    try:
        return read_size(path, exif) == sample.size
    except InputError:
        return False
