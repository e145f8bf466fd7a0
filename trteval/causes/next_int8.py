"""What to try after trteval's own INT8 has lost too much."""

import math
import shlex
from pathlib import Path

from trteval.run.record import RunRecord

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
            *("--out", "next-int8.onnx"),
        ]
    )
