"""An image at the size at which a sheet or a page shows it."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from trteval.data.images.decode import open_image


def thumbnail(path: Path, exif: bool, room: tuple[int, int]) -> tuple[Image.Image, float]:
    """Fitted into a width and a height. Also gives the scale."""
    bgr = open_image(path, exif).decode()
    height, width = bgr.shape[:2]
    scale = min(room[0] / width, room[1] / height)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    small = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return Image.fromarray(np.ascontiguousarray(small[..., ::-1])), scale
