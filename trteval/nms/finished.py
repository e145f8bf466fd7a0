"""Read the detections of a graph that has done its own NMS, and do not repeat it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trteval import ceilings
from trteval.boxes import Detections, Floats
from trteval.errors import InputError
from trteval.model.detector import Detector
from trteval.nms.contract import Kept, NmsCounts, NmsSettings


def read_finished(
    arrays: Sequence[NDArray[Any]], images: int, detector: Detector, settings: Sequence[NmsSettings]
) -> list[list[Kept]]:
    """Results by setting and image. Of a setting, only the confidence and the cap apply."""
    finished = detector.head.finished
    assert finished
    rows = _rows(dict(zip(finished.outputs, arrays, strict=True)))
    finite = np.isfinite(rows).all(1)
    live = rows[finite & (rows[:, 6] != 0) & (rows[:, 6] != -1)]  # padding has one of these scores
    whole = live[:, [0, 5]]
    bounds = (detector.batch, detector.head.classes or ceilings.CLASSES.most)
    sound = ((whole % 1 == 0) & (whole >= 0) & (whole < bounds)).all(1)
    sound &= (live[:, 3:5] >= live[:, 1:3]).all(1) & (live[:, 6] > 0) & (live[:, 6] <= 1.01)
    if not sound.all():
        odd = ", ".join(f"{value:.4g}" for value in live[sound.argmin()])
        classes = f", with {detector.head.classes} classes" * bool(detector.head.classes)
        raise InputError(
            f"{detector.path}: it has NMS inside, but its outputs are not {finished.columns}"
            f"{classes}: read so, a detection's image, corners, class and score are {odd}. Export "
            "it without NMS."
        )
    live = live[np.argsort(-live[:, 6], kind="stable")]
    lost = [int((rows[~finite, 0] == image).sum()) for image in range(images)]
    return [
        [_kept(live[live[:, 0] == image], one, lost[image]) for image in range(images)]
        for one in settings
    ]


def _rows(arrays: dict[str, NDArray[Any]]) -> Floats:
    """Whatever the form, as float32 rows of image, corners, class and score."""
    if (table := arrays.get("table")) is not None:
        if table.shape[-1] == 7:
            return table.astype(np.float32)
        arrays = {"xyxy": table[..., :4], "score": table[..., 4], "class_id": table[..., 5]}
    xyxy = arrays["xyxy"] if arrays["xyxy"].ndim == 3 else arrays["xyxy"][None]
    image, place = np.indices(xyxy.shape[:2]).reshape(2, -1)
    columns = (image, xyxy.reshape(-1, 4), arrays["class_id"].ravel(), arrays["score"].ravel())
    rows = np.column_stack(columns).astype(np.float32)
    return rows[place < arrays["count"].ravel()[image]] if "count" in arrays else rows


def _kept(rows: Floats, settings: NmsSettings, nonfinite: int) -> Kept:
    rows = rows[rows[:, 6] > np.float32(settings.conf)]
    best = rows[: settings.max_det]
    detections = Detections(best[:, 1:5], best[:, 6], best[:, 5].astype(np.int32))
    return Kept(detections, NmsCounts(len(best), len(rows), len(best), nonfinite))
