"""Recognise a test image among others, also after it was saved again or resized."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from trteval.boxes import Pixels
from trteval.data.images.decode import image_sha256, open_image

_SIDE, _MOST_DIFFERENCE = 16, 4  # of a thumbnail, in pixels and in grey levels


class KnownImages:
    """A renamed copy must have the same bytes. One with the same name need only look the same."""

    def __init__(self, files_by_sha256: Mapping[str, str]) -> None:
        self._sha256s = files_by_sha256.keys()
        self._by_name = defaultdict(list)
        for path in map(Path, files_by_sha256.values()):
            self._by_name[_name(path)].append(path)

    def __contains__(self, path: Path) -> bool:
        return image_sha256(path) in self._sha256s or any(
            cv2.absdiff(_thumbnail(path), _thumbnail(other)).max() <= _MOST_DIFFERENCE
            for other in self._by_name.get(_name(path), ())
        )


def _name(path: Path) -> str:
    return re.sub(r"_(jpe?g|png)\.rf\..*", "", path.stem.lower())  # as Roboflow extends it


def _thumbnail(path: Path) -> Pixels:
    small = cv2.resize(open_image(path).decode(), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return small.astype(np.uint8)
