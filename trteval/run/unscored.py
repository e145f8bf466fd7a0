"""A run's sample of the outputs that are not scored, such as masks and landmarks."""

from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from trteval.boxes import Floats, Ints

UNSCORED = "unscored.npz"


class Sample(NamedTuple):
    """One image's most confident `anchors`, with their scores, boxes' sizes and unscored columns.

    `outputs` has evenly spaced values of each other output, by its name.
    """

    anchors: Ints
    scores: Floats
    sizes: Floats
    columns: Floats
    outputs: dict[str, Floats]

    def of_anchors(self, rows: Ints) -> "Sample":
        anchors, scores, sizes, columns, outputs = self
        return Sample(anchors[rows], scores[rows], sizes[rows], columns[rows], outputs)


Samples: TypeAlias = dict[str, Sample]  # by the image's SHA-256
_ARRAYS = Sample._fields[:-1]


def write_samples(samples: Samples, path: Path) -> None:
    arrays: dict[str, Any] = {}
    for sha256, sample in samples.items():
        arrays |= {f"{sha256} {name}": getattr(sample, name) for name in _ARRAYS}
        arrays |= {f"{sha256} output {name}": values for name, values in sample.outputs.items()}
    np.savez_compressed(path, **arrays)


def read_samples(path: Path) -> Samples:
    samples = {}
    with np.load(path, allow_pickle=False) as arrays:
        for sha256 in dict.fromkeys(key.split()[0] for key in arrays):
            prefix = f"{sha256} output "
            outputs = {k.removeprefix(prefix): arrays[k] for k in arrays if k.startswith(prefix)}
            anchors, scores, sizes, columns = (arrays[f"{sha256} {name}"] for name in _ARRAYS)
            samples[sha256] = Sample(anchors, scores, sizes, columns, outputs)
    return samples
