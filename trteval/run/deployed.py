"""A stored run's deployed detections at other thresholds than those that it was made with."""

from trteval.data.predictions.results import CocoResults
from trteval.errors import InputError
from trteval.run.folder import Run, RunData, filter_deployed
from trteval.settings.nms import IN_GRAPH, OperatingPoint

OWN_NMS = "its NMS is in its graph, so the limits cannot pin deploy_iou. Take that line out."


def deployable(run: Run, data: RunData) -> CocoResults:
    """Give the run's deployed detections at the lowest confidence for which they are known."""
    if data.deployable is not None:
        return data.deployable
    nms = run.record.settings.deployed  # a scored file has none, so they are filtered from it
    return filter_deployed(data.results, nms, OperatingPoint(0, nms.iou), data.dataset.names)


def deployed_at(run: Run, data: RunData, point: OperatingPoint) -> CocoResults:
    """Give exactly what an evaluation at `point` would. Raises InputError if that is not known."""
    settings, names = run.record.settings, data.dataset.names
    own, nms = settings.operating_point, settings.deployed
    if point == own:
        return data.deployed
    class_conf = point.by_class(names)
    is_known = nms.conf_can_follow and min(class_conf) >= settings.deployable_conf
    if data.deployable is not None and point.iou == own.iou and is_known:
        return data.deployable.above(class_conf)
    if not run.record.model:
        return filter_deployed(data.results, nms, point, names)
    if nms.method == IN_GRAPH and point.iou != own.iou:
        raise InputError(f"{run.folder}: {OWN_NMS}")
    raise InputError(
        f"{run.folder}: it was made at {settings.deployment}, and its detections at "
        f"{point.describe(nms)} cannot be worked out from that. Evaluate it again with those "
        "thresholds, as --deploy-conf, --class-conf and --deploy-iou."
    )
