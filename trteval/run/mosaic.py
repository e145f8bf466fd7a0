"""A sheet of images, each shown twice: with its labels, and beside that with its detections."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from trteval.boxes import Detections, Floats, Ints
from trteval.data.dataset import Dataset
from trteval.data.images.decode import thumbnail
from trteval.metrics.confusion import CONF
from trteval.system.text import label

_IMAGES, _PAIRS_ACROSS = 8, 2
_PANEL_WIDTH, _PANEL_HEIGHT, _CAPTION, _GAP = 460, 360, 24, 8
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


def draw_mosaic(
    dataset: Dataset, detections: Sequence[Detections], title: str, path: Path, exif: bool
) -> None:
    """The images are spread evenly over the labelled ones, so every model shows the same ones."""
    pairs = list(zip(dataset.samples, detections, strict=True))
    labelled = [(sample, found) for sample, found in pairs if len(sample.labels)] or pairs
    chosen = labelled[:: max(len(labelled) // _IMAGES, 1)][:_IMAGES]
    pair_width, pair_height = 2 * _PANEL_WIDTH + 4 * _GAP, _PANEL_HEIGHT + _CAPTION + _GAP
    rows = -(-len(chosen) // _PAIRS_ACROSS)
    size = (pair_width * min(len(chosen), _PAIRS_ACROSS), _CAPTION + pair_height * rows)
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.truetype(str(_FONT), 14)
    pen.text((_GAP, 4), label(title, 110), "black", font)

    for position, (sample, everything) in enumerate(chosen):
        assert sample.path is not None
        picture, scale = thumbnail(sample.path, exif, (_PANEL_WIDTH, _PANEL_HEIGHT))
        labels = sample.labels[~sample.labels.crowd]
        found = everything[everything.score > CONF][::-1]
        name = ("Labels: " if dataset.labelled else "") + label(sample.file, 40)
        true_texts = [label(dataset.categories[index].name) for index in labels.class_id]
        found_texts = [
            f"{label(dataset.categories[index].name)} {score:.2f}"
            for index, score in zip(found.class_id, found.score, strict=True)
        ]
        panels = {
            name: (labels.xyxy, labels.class_id, true_texts),
            f"Detections above {CONF}": (found.xyxy, found.class_id, found_texts),
        }
        row, column = divmod(position, _PAIRS_ACROSS)
        left, top = column * pair_width + _GAP, _CAPTION + row * pair_height
        for caption, (xyxy, class_id, texts) in panels.items():
            pen.text((left, top + 4), caption, "dimgray", font)
            sheet.paste(_annotated(picture, xyxy * scale, class_id, texts), (left, top + _CAPTION))
            left += max(picture.width, int(pen.textlength(caption, font))) + _GAP
    sheet.save(path, quality=90, subsampling=0)


def _annotated(picture: Image.Image, xyxy: Floats, class_id: Ints, texts: list[str]) -> Image.Image:
    panel = picture.copy()
    pen, font = ImageDraw.Draw(panel), ImageFont.truetype(str(_FONT), 11)
    for (x1, y1, x2, y2), index, text in zip(xyxy.tolist(), class_id.tolist(), texts, strict=True):
        hue = (0.13 + index * 0.618) % 1  # golden-ratio steps keep neighbouring classes apart
        colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.6, 1))
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=2)
        width = pen.textlength(text, font) + 4
        left, top = max(min(x1, panel.width - width), 0), max(y1 - 13, 0)
        pen.rectangle((left, top, left + width, top + 13), fill=colour)
        pen.text((left + 2, top), text, "black", font)
    return panel
