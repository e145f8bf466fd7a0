"""A run's detections, images and curves as tables, for Python."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.deployed import tally
from trteval.system.grouping import best_first
from trteval.system.results import data_frame
from trteval.system.text import count


class Rows:
    """A table that is kept by column. `rows["score"]` is a NumPy array, and a row is a dict."""

    def __init__(self, columns: Mapping[str, Sequence[Any] | np.ndarray[Any, Any]]) -> None:
        self.columns = {name: np.asarray(values) for name, values in columns.items()}

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, column: str) -> np.ndarray[Any, Any]:
        return self.columns[column]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows = zip(*(values.tolist() for values in self.columns.values()), strict=True)
        return (dict(zip(self.columns, row, strict=True)) for row in rows)

    def __repr__(self) -> str:
        return f"<{count(len(self), 'row')}: {', '.join(self.columns)}>"

    def to_dicts(self) -> list[dict[str, Any]]:
        return list(self)

    def to_frame(self) -> Any:
        """Make a pandas DataFrame."""
        return data_frame(self.columns)


def detection_rows(dataset: Dataset, found: CocoResults) -> Rows:
    ids, files = _ids_and_files(dataset)
    columns = {
        "image_id": ids[found.image],
        "file": files[found.image],
        "name": np.array(dataset.names, object)[found.class_id],
        "score": found.score,
        **dict(zip(("left", "top", "width", "height"), found.xywh.T, strict=True)),
    }
    if dataset.labelled:
        counted = tally(dataset, found)
        columns["match"] = np.full(len(found), "ignored", object)
        columns["match"][counted.row] = np.where(counted.true, "true", "false")
    return Rows(columns)


def image_rows(dataset: Dataset, deployed: CocoResults) -> Rows:
    ids, files = _ids_and_files(dataset)
    width, height = np.transpose([sample.size for sample in dataset.samples])
    columns = {"image_id": ids, "file": files, "width": width, "height": height}
    columns["detections"] = np.bincount(deployed.image, minlength=len(ids))
    if dataset.labelled:
        true, found, labels = tally(dataset, deployed).count()
        columns["labels"] = labels
        columns["true_positives"] = true
        columns["false_positives"] = found - true
        columns["false_negatives"] = labels - true
    return Rows(columns)


def curve_rows(dataset: Dataset, found: CocoResults) -> Rows:
    """Give a row for each class and score, with the figures of all detections down to it."""
    counted = tally(dataset, found)
    labels = dataset.label_counts()
    rows = best_first(counted.score, counted.class_id)
    rows = rows[labels[counted.class_id[rows]] > 0]
    class_id, score = counted.class_id[rows], counted.score[rows]
    first = class_id.searchsorted(class_id)
    total = np.append(0, counted.true[rows].cumsum())
    true = total[1:] - total[first]
    kept = np.arange(len(rows)) - first + 1
    is_last = (np.diff(class_id, append=-1) != 0) | (np.diff(score, append=-1) != 0)
    columns = {
        "name": np.array(dataset.names, object)[class_id],
        "score": score,
        "precision": true / kept,
        "recall": true / labels[class_id],
    }
    return Rows({name: values[is_last] for name, values in columns.items()})


def _ids_and_files(dataset: Dataset) -> np.ndarray[Any, Any]:
    return np.array([(sample.id, sample.file) for sample in dataset.samples], object).T
