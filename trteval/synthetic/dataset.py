"""Write generated pictures to disk as an ordinary COCO dataset."""

from pathlib import Path

import cv2

from trteval.boxes import xyxy_to_xywh
from trteval.data.coco.annotations import write_coco
from trteval.data.dataset import Category, Dataset, Labels, Sample
from trteval.data.images.letterbox import Size
from trteval.progress import Progress, silent
from trteval.synthetic.pictures import DEMO_STREAM, NAMES, draw_picture
from trteval.system.files import writing
from trteval.system.threads import in_order


def write_dataset(folder: Path, pictures: int, progress: Progress = silent, first: int = 0) -> Path:
    """Fill `folder` with JPEGs and their annotation file, and return the path of that file."""
    path = folder / "synthetic-shapes.json"

    def draw(index: int) -> Sample:
        picture, name = draw_picture(DEMO_STREAM, first + index), f"{index:04}.jpg"
        (folder / name).write_bytes(cv2.imencode(".jpg", picture.bgr)[1].tobytes())
        height, width = picture.bgr.shape[:2]
        labels = Labels.plain(xyxy_to_xywh(picture.xyxy).round(2), picture.class_id)
        return Sample(index + 1, name, Size(width, height), labels)

    samples: list[Sample] = []
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for sample in in_order(draw, range(pictures)):
            progress("Drawing pictures", len(samples), pictures)
            samples.append(sample)
        categories = [Category(index, name) for index, name in enumerate(NAMES, 1)]
        write_coco(Dataset(path, "coco", categories, samples), path)
    return path
