"""A capture as a backend: the board's boxes go through the usual NMS and loop."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trteval.backends.base import Backend, BatchResult
from trteval.backends.layer_times import LayerTime
from trteval.boxes import Floats, Pixels
from trteval.capture.pack import Pack
from trteval.capture.result import Capture, Record
from trteval.data.dataset import Dataset
from trteval.data.images.batches import Batch, Loaded
from trteval.data.images.cache import ImageCache
from trteval.data.images.letterbox import Letterbox
from trteval.data.images.views import VIEWS, View
from trteval.errors import InputError
from trteval.model.describe import describe_onnx
from trteval.model.head_layout import Selected
from trteval.model.onnx_file import OnnxFile
from trteval.nms.contract import Kept
from trteval.nms.cpu import suppress
from trteval.settings.data import Preprocessing
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import RunSettings


@dataclass(frozen=True)
class Packed:
    """An evaluation's images are a pack's, and with a `capture` so are its outputs.

    `as_source` records the hashes of the images from before they were packed.
    """

    folder: Path
    pack: Pack
    capture: Capture | None
    as_source: bool

    def dataset(self) -> Dataset:
        return self.pack.dataset(self.folder)

    @property
    def sha256s(self) -> list[str]:
        return [one.source_sha256 if self.as_source else one.sha256 for one in self.pack.images]


class ReplayBackend(Backend):
    """No image is decoded. A batch is one image, and has no pixels."""

    _records: Iterator[Record]

    def __init__(self, packed: Packed, model: OnnxFile, settings: RunSettings) -> None:
        assert packed.capture
        self._packed, self._capture, self.provenance = packed, packed.capture, model.provenance
        self.detector = describe_onnx(model, None, settings.imgsz, settings.preprocessing)
        self.info, self.first_batch_ms = packed.capture.backend(self.detector.precision), 0
        self._head = replace(self.detector.head.decoded(), objectness=False, transposed=False)
        self._settings = [settings.thresholds.scored, settings.thresholds.deployable]
        if (lowest := min(nms.conf for nms in self._settings)) < packed.pack.conf:
            raise InputError(
                f"A capture has no score below {packed.pack.conf:g}, so {lowest:g} is too low."
            )

    def batches(
        self,
        paths: Sequence[Path],
        workers: int,
        how: Preprocessing,
        view: View,
        cache: ImageCache | None,
    ) -> Generator[Batch, None, None]:
        self._records = self._capture.records(VIEWS.index(view))
        for sample, path, sha256 in zip(
            self._packed.dataset().samples, paths, self._packed.sha256s, strict=True
        ):
            letterbox = Letterbox.fit(sample.size, self.detector.size, how.resize)
            yield Batch(np.empty(0, np.uint8), [Loaded(path, sha256, letterbox, [], {})])

    def submit(self, pixels: Pixels, count: int) -> None:
        """The board has done that."""

    def collect(self) -> BatchResult:
        record = next(self._records)
        table = self._table(record)
        found = (suppress(table, self._head, nms) for nms in self._settings)
        return BatchResult(
            [[Kept(kept, replace(counts, nonfinite=record.nonfinite))] for kept, counts in found],
            {},
        )

    def detections(self, paths: Sequence[Path], nms: NmsSettings) -> list[Selected]:
        """What this NMS keeps in these images, untouched."""
        found = {
            path: Selected(suppress(self._table(one), self._head, nms).detections, one.nonfinite)
            for image, one in zip(self._packed.pack.images, self._capture.records(0), strict=True)
            if (path := self._packed.folder / image.file) in paths
        }
        return [found[path] for path in paths]

    def time_layers(self) -> list[LayerTime]:
        return []

    def close(self) -> None:
        """It holds nothing."""

    def _table(self, record: Record) -> Floats:
        box, class_id, score = (record.scores[name] for name in ("box", "class", "score"))
        classes = self._head.classes or np.inf
        if len(box) and (box.max() >= len(record.boxes) or class_id.max() >= classes):
            raise InputError(
                f"{self._capture.folder}: a score of {self._capture.model.title} names a box or a "
                "class that does not exist."
            )
        if self._head.best_class:
            return np.column_stack([record.boxes[box], score, class_id]).astype(np.float32)
        table = np.zeros((len(record.boxes), self._head.channels), np.float32)
        table[:, :4], table[box, 4 + class_id] = record.boxes, score
        return table
