"""The CPU NMS against OpenCV's NMSBoxesBatched, from raw tensor to kept boxes, on coco400.

Both sides run trteval's candidate filter at conf 0.001, and OpenCV gets no top_k.
"""

import time

import cv2
import numpy as np
from common import data_folder, raw_outputs

from trteval.boxes import Floats, xyxy_to_xywh
from trteval.data.paths import find_images
from trteval.model.head import Head
from trteval.nms.cpu import find_candidates, suppress
from trteval.settings.nms import NmsSettings

SETTINGS = NmsSettings()
REPEATS = 3


def ours(raw: Floats, head: Head) -> Floats:
    return suppress(raw, head, SETTINGS).detections.score


def opencv(raw: Floats, head: Head) -> Floats:
    found = find_candidates(raw, head, SETTINGS)
    xywh, class_id = xyxy_to_xywh(found.xyxy.astype(np.float64)).take(found.row, 0), found.class_id
    kept = cv2.dnn.NMSBoxesBatched(xywh, found.score, class_id, SETTINGS.conf, SETTINGS.iou)
    return found.score[np.asarray(kept, int)[: SETTINGS.max_det]]


def main() -> None:
    times_ms: dict[str, list[float]] = {"trteval": [], "OpenCV": []}
    agreeing = 0
    for raw, detector in raw_outputs(find_images(data_folder() / "coco400" / "images")):
        agreeing += np.array_equal(ours(raw, detector.head), opencv(raw, detector.head))
        for name, method in (("trteval", ours), ("OpenCV", opencv)):
            start = time.perf_counter()
            for _ in range(REPEATS):
                method(raw, detector.head)
            times_ms[name].append((time.perf_counter() - start) * 1000 / REPEATS)

    print(f"The same scores are kept on {agreeing} of {len(times_ms['trteval'])} images.")
    for statistic, of in (("total", np.sum), ("median", np.median)):
        mine, theirs = (of(values) for values in times_ms.values())
        print(
            f"{statistic:>6}: trteval {mine:.2f} ms, OpenCV {theirs:.2f} ms: {theirs / mine:.1f}x"
        )


if __name__ == "__main__":
    main()
