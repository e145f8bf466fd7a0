"""What to try after trteval's own INT8 has lost too much."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path

from trteval.data.images.input_format import STANDARD
from trteval.model.detector import YOLO
from trteval.run.record import RunRecord
from trteval.settings.runtime import DEFAULT_SIDE

_HELD = 3  # of the most harmful layers
_ROOM = 0.1  # of the work, for the layers that join them


def next_command(reference: RunRecord, candidate: RunRecord, calib: Path | None) -> str | None:
    """MODEL and IMAGES stand for the files that the runs do not name."""
    if not (candidate.conversion and (int8 := candidate.int8)):
        return None
    source = reference.model
    is_known = source and source.sha256 == candidate.conversion.source_sha256
    held = [layer.name for layer in int8.float_layers if layer.reason == "--keep-float"]
    held += [layer.name for layer in int8.most_harmful[:_HELD]]
    share = int8.share - sum(layer.work_share for layer in int8.most_harmful[:_HELD]) - _ROOM
    return shlex.join(
        [
            *("trteval", "quantize", source.path if source and is_known else "MODEL"),
            *(
                "--precision",
                "int8",
                "--calib",
                str(calib or candidate.conversion.calib or "IMAGES"),
            ),
            *("--min-int8", f"{max(math.floor(share * 20), 1) / 20:g}"),
            *(word for name in held for word in ("--keep-float", name)),
            *_input_options(candidate),
            *("--out", "next-int8.onnx"),
        ]
    )


def _input_options(record: RunRecord) -> Iterator[str]:
    """So that it is calibrated on the inputs that were tested."""
    assert record.model
    size = record.model.size
    if size != (DEFAULT_SIDE, DEFAULT_SIDE):
        yield from ("--imgsz", f"{size.height}x{size.width}")
    yield from record.model.input_format.options(STANDARD if record.model.family == YOLO else None)
    if not record.settings.exif:
        yield "--no-exif"
