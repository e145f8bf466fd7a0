"""A backend that replays outputs which were recorded elsewhere, in place of running the model."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from trteval.backends.base import Backend
from trteval.model.head_layout import Selected
from trteval.settings.nms import NmsSettings


class RecordedBackend(Backend):
    """It has no raw outputs, so an engine is checked against its graph by its detections."""

    @abstractmethod
    def detections(self, paths: Sequence[Path], nms: NmsSettings) -> list[Selected]:
        """Give what this NMS keeps in these images, untouched."""
