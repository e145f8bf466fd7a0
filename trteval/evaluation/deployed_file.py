"""Work out the deployed detections of a predictions file, which holds only the scored ones."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trteval.data.dataset import Dataset
from trteval.data.predictions.load import Predictions
from trteval.data.predictions.results import CocoResults
from trteval.errors import InputError
from trteval.run.folder import PREDICTIONS, RunData, filter_deployed, load_data, load_run
from trteval.settings.nms import NmsSettings, OperatingPoint, Thresholds


class Deployed(NamedTuple):
    """The `detections` at `point`. `deployable` has them down to `deployable_conf`, if exactly."""

    detections: CocoResults
    nms: NmsSettings
    point: OperatingPoint
    deployable: CocoResults | None = None
    deployable_conf: float = 0


def deployed_from_file(
    path: Path, dataset: Dataset, found: Predictions, wanted: Thresholds
) -> Deployed:
    """Take them from the run that wrote the file. Any other file is filtered, and never cut."""
    if exact := _from_its_run(path, dataset, found, wanted):
        return exact
    most = int(np.bincount(found.results.image).max(initial=0))
    nms = replace(wanted.deployed, max_det=max(wanted.deployed.max_det, most))
    point = wanted.operating_point
    return Deployed(filter_deployed(found.results, nms, point, dataset.names), nms, point)


def _from_its_run(
    path: Path, dataset: Dataset, found: Predictions, wanted: Thresholds
) -> Deployed | None:
    """The run's thresholds hold, unless others are given. None if it cannot give those."""
    try:
        run = load_run(path.parent)
    except InputError:
        return None
    data = load_data(run) if run.record.files[PREDICTIONS] == found.sha256 else None
    if not data or data.deployable is None or found.image_ids != "dataset":
        return None
    made = run.record.settings
    own = made.operating_point
    class_conf = {name: conf for name, conf in own.class_conf.items() if name in dataset.names}
    point = replace(own, class_conf=class_conf).with_conf(
        wanted.deploy_conf if "--deploy-conf" in wanted.given else None, wanted.class_conf
    )
    has_other_iou = "--deploy-iou" in wanted.given and wanted.deploy_iou != own.iou
    can_follow = made.deployed.conf_can_follow and point.lowest >= made.deployable_conf
    if has_other_iou or not (point == own or can_follow):
        return None
    rows = _in_dataset(data.deployable, data, dataset, found)
    nms = replace(made.deployed, conf=point.conf)
    return Deployed(
        rows.above(point.by_class(dataset.names)), nms, point, rows, made.deployable_conf
    )


def _in_dataset(
    rows: CocoResults, run: RunData, dataset: Dataset, found: Predictions
) -> CocoResults:
    """Renumber a run's images and classes, as those of its predictions file were."""
    places = {str(sample.id): place for place, sample in enumerate(dataset.samples)}
    images = np.array([places.get(str(one.id), -1) for one in run.dataset.samples], np.int32)
    paired = {id_: one.category for id_, one in found.classes.items() if one.category is not None}
    classes = np.array([paired.get(one.id, -1) for one in run.dataset.categories], np.int32)
    rows = replace(rows, image=images[rows.image], class_id=classes[rows.class_id])
    kept = np.flatnonzero((rows.image >= 0) & (rows.class_id >= 0))
    return rows[kept[np.argsort(rows.image[kept], kind="stable")]]
