"""A stored run's deployed detections at other thresholds than those that it was made with."""

import numpy as np

from trteval.data.predictions.results import CocoResults
from trteval.errors import InputError
from trteval.run.folder import Run, RunData, filter_deployed
from trteval.settings.nms import IN_GRAPH, OperatingPoint

OWN_NMS = "its NMS is in its graph, so the limits cannot pin deploy_iou. Take that line out."


def lowest_conf(run: Run) -> float:
    """The lowest confidence at which the run's deployed detections are known."""
    settings = run.record.settings
    if not run.record.model:
        return 0
    return settings.deployed.conf if settings.deployable_conf is None else settings.deployable_conf


def deployable(run: Run, data: RunData) -> CocoResults:
    """Its deployed detections down to `lowest_conf`."""
    if run.record.model:
        return data.deployed if data.deployable is None else data.deployable
    nms = run.record.settings.deployed
    return filter_deployed(data.results, nms, OperatingPoint(0, nms.iou), data.dataset.names)


def deployed_at(run: Run, data: RunData, point: OperatingPoint) -> CocoResults:
    """Exactly what an evaluation at `point` would give. Raises InputError if that is not known."""
    settings, names = run.record.settings, data.dataset.names
    own, nms = settings.operating_point, settings.deployed
    if point == own:
        return data.deployed
    if not run.record.model:
        return filter_deployed(data.results, nms, point, names)
    if nms.method == IN_GRAPH and point.iou != own.iou:
        raise InputError(f"{run.folder}: {OWN_NMS}")
    class_conf = point.by_class(names)
    if point.iou != own.iou or not nms.conf_can_follow or np.min(class_conf) < lowest_conf(run):
        raise InputError(
            f"{run.folder}: it was made at {settings.deployment}, and its detections at "
            f"{point.describe(nms)} cannot be worked out from that. Evaluate it again with those "
            "thresholds, as --deploy-conf, --class-conf and --deploy-iou."
        )
    return deployable(run, data).above(class_conf)
