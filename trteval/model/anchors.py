"""Read the anchors that `--anchors` names: widths and heights in pixels, the finest grid first."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from trteval.boxes import Floats
from trteval.errors import InputError
from trteval.system import input_limits, yaml_file
from trteval.system.files import read_text

# Those of YOLOv5's released models, by their number of grids.
_YOLOV5 = {
    3: [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326],
    4: [
        *(19, 27, 44, 40, 38, 94, 96, 68, 86, 152, 180, 137),
        *(140, 301, 303, 264, 238, 542, 436, 615, 739, 380, 925, 792),
    ],
}
_LEAST_PIXELS = 16  # of the largest anchor. A checkpoint holds them in cells, which are fewer.


def read_anchors(source: str) -> list[Floats]:
    """Each set that `source` may mean, as (anchors, 2)."""
    if source == "yolov5":
        return [np.reshape(one, (-1, 2)).astype(np.float32) for one in _YOLOV5.values()]
    if (path := Path(source)).suffix.lower() in (*yaml_file.SUFFIXES, ".json"):
        content = yaml_file.read_yaml(path, "anchors file")
        words = _flat(content.get("anchors") if isinstance(content, dict) else content)
    else:
        words = re.findall(
            r"[^\s,;\[\]()]+", read_text(path, "anchors file", input_limits.YAML_BYTES)
        )
    try:
        numbers = np.array(words, np.float32).reshape(-1, 2)
    except ValueError:
        numbers = np.empty((0, 2), np.float32)
    if not (len(numbers) and np.isfinite(numbers).all() and numbers.min() > 0):
        raise InputError(
            f"{path}: expected the anchors' widths and heights in pixels, as numbers or under "
            "'anchors' in a YOLOv5 model's YAML."
        )
    if numbers.max() < _LEAST_PIXELS:
        raise InputError(
            f"{path}: these anchors look like cells. Multiply each by its grid's stride."
        )
    return [numbers]


def _flat(content: Any) -> list[str]:
    return (
        [word for one in content for word in _flat(one)]
        if isinstance(content, list)
        else [str(content)]
    )
