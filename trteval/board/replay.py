"""A capture as a backend: the board's boxes go through the usual NMS and loop."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trteval.acceptance.terms import Images
from trteval.backends.base import BatchResult
from trteval.backends.layer_times import LayerTime
from trteval.backends.recorded import RecordedBackend
from trteval.board.capture_format import Capture, Record
from trteval.boxes import Floats, Pixels
from trteval.data.images.batches import Batch, Loaded
from trteval.data.images.cache import ImageCache
from trteval.data.images.letterbox import Letterbox
from trteval.data.images.views import VIEWS, View
from trteval.errors import InputError
from trteval.model.describe import describe_onnx
from trteval.model.head import Head
from trteval.model.head_layout import Selected, layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.nms.contract import Kept
from trteval.nms.cpu import suppress
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import RunSettings


class ReplayBackend(RecordedBackend):
    """No image is decoded. A batch is one image, and has no pixels.

    `images` are the pack's, with the hashes that the run is to record.
    """

    _records: Iterator[Record]

    def __init__(
        self, capture: Capture, images: Images, model: OnnxFile, settings: RunSettings
    ) -> None:
        self._capture = capture
        self._images = images
        self.provenance = model.provenance
        self.first_batch_ms = 0
        self.detector = describe_onnx(model, None, settings.imgsz, settings.preprocessing)
        self.info = capture.backend(self.detector.precision)
        self._layout = layout_of(self.detector)
        self._settings = [settings.thresholds.scored, settings.thresholds.deployable]
        if (lowest := min(nms.conf for nms in self._settings)) < capture.pack.conf:
            raise InputError(
                f"A capture has no score below {capture.pack.conf:g}, so {lowest:g} is too low."
            )

    def batches(
        self,
        paths: Sequence[Path],
        workers: int,
        exif: bool,
        view: View,
        cache: ImageCache | None,
    ) -> Generator[Batch, None, None]:
        self._records = self._capture.records(VIEWS.index(view))
        dataset, sha256s = self._images
        for sample, path, sha256 in zip(dataset.samples, paths, sha256s, strict=True):
            assert sha256
            letterbox = Letterbox.fit(
                sample.size, self.detector.size, self.detector.input_format.resize
            )
            yield Batch(np.empty(0, np.uint8), [Loaded(path, sha256, letterbox, [], {})])

    def submit(self, pixels: Pixels, count: int) -> None:
        """The board has done that."""

    def collect(self) -> BatchResult:
        record = next(self._records)
        table, head = self._table(record)
        found = (suppress(table, head, nms) for nms in self._settings)
        return BatchResult(
            [[Kept(kept, replace(counts, nonfinite=record.nonfinite))] for kept, counts in found],
            {},
        )

    def detections(self, paths: Sequence[Path], nms: NmsSettings) -> list[Selected]:
        found = {
            path: Selected(suppress(*self._table(one), nms).detections, one.nonfinite)
            for image, one in zip(self._capture.pack.images, self._capture.records(0), strict=True)
            if (path := self._capture.folder / image.file) in paths
        }
        return [found[path] for path in paths]

    def time_layers(self) -> list[LayerTime]:
        return []

    def close(self) -> None:
        """It holds nothing."""

    def _table(self, record: Record) -> tuple[Floats, Head]:
        box, class_id, score = (record.scores[name] for name in ("box", "class", "score"))
        classes = self.detector.head.classes or np.inf
        if len(box) and (box.max() >= len(record.boxes) or class_id.max() >= classes):
            raise InputError(
                f"{self._capture.folder}: a score of {self._capture.model.title} names a box or a "
                "class that does not exist."
            )
        return self._layout.from_a_board(record.boxes, box, class_id, score)
