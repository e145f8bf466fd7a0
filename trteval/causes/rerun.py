"""Make the reference model ready to run again, on a sample of its run's images."""

from functools import partial
from pathlib import Path

import numpy as np

from trteval.causes.case import Case
from trteval.causes.inputs import SAMPLE, Rerun, distance, find_input_mistake
from trteval.causes.search import InputCheck
from trteval.data.classes import ClassMap
from trteval.errors import InputError
from trteval.evaluation.classes import pair_classes
from trteval.model.describe import describe_onnx
from trteval.preparation.models import load_graph
from trteval.run.pictures import Pictures
from trteval.settings.data import DataSettings, Preprocessing
from trteval.settings.nms import NmsSettings
from trteval.verdict.pair import RunPair

_SAME_MODEL = 0.2  # the distance of a rerun from the reference, above which it is another model


def input_check(pair: RunPair, case: Case, path: Path, folder: Path | None) -> InputCheck | None:
    """None if the reference found nothing to go by."""
    model, record, data = (
        load_graph(path, "explain --model"),
        pair.runs[0].record,
        pair.untouched[0],
    )
    settings, pictures = record.settings, Pictures(folder)
    useful = np.flatnonzero(case.count(case.objects))
    spread = useful[
        np.argsort(np.arange(len(useful)) % (len(useful) // SAMPLE or 1), kind="stable")
    ]
    places = {
        n: pictures.find(data.images[n], data.dataset.samples[n], settings.exif)
        for n in sorted(spread[:SAMPLE].tolist())
    }
    if not places:
        return None
    if not (paths := {n: place for n, place in places.items() if place}):
        raise InputError(
            "--model needs the images, which have moved. Name their folder with --images."
        )
    how = Preprocessing(settings.resize, settings.exif)
    if record.model:
        how = record.model.input_format.as_given(how)
    detector = describe_onnx(model, None, record.imgsz, how)
    if record.model:
        index: dict[int | None, int] = {c.id: n for n, c in enumerate(data.dataset.categories)}
        classes = ClassMap("", [index.get(one.category_id) for one in record.class_map])
    else:
        classes = pair_classes(data.dataset, detector, DataSettings())
    rerun = Rerun(
        model,
        record.imgsz,
        how,
        settings.nms or NmsSettings(),
        classes,
        list(paths.values()),
        pair.runs[1].record.precision in (None, "int8"),
    )
    sample, plain = np.array(list(paths)), rerun.detections(model, how)
    if (apart := distance(plain, case.reference.of_images(sample))) > _SAME_MODEL:
        raise InputError(
            f"{path}: this is not the model of {pair.runs[0].folder}, since their detections "
            f"differ by {apart:.0%}. Give --model the reference's ONNX file."
        )
    return InputCheck(sample, partial(find_input_mistake, rerun, plain))
