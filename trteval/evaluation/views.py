"""Run the further views of a dataset's images: with a new run, or added to a finished one."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from trteval.backends.base import Backend
from trteval.data.classes import ClassMap
from trteval.data.dataset import Dataset
from trteval.data.images.cache import ImageCache
from trteval.data.images.views import VIEWS
from trteval.data.load import load_dataset
from trteval.errors import InputError, examples
from trteval.evaluation.classes import pair_classes
from trteval.evaluation.loop import detect_dataset
from trteval.progress import Progress, within
from trteval.run.folder import PackedView, Run, load_data, pack_view, store_views
from trteval.run.record import ImageRecord
from trteval.runtime.models import load_model
from trteval.runtime.opening import open_artifact
from trteval.runtime.prepare import prepare
from trteval.settings.evaluation import EvalSettings


def detect_views(
    backend: Backend,
    dataset: Dataset,
    classes: ClassMap,
    untouched: Sequence[ImageRecord],
    wanted: EvalSettings,
    first: int,
    progress: Progress,
    cache: ImageCache | None,
) -> list[PackedView]:
    """From the view `first` to the last that is wanted."""
    how, point, packed = wanted.run.preprocessing, wanted.run.thresholds.operating_point, []
    for number in range(first, wanted.views):
        step = within(progress, f"View {number + 1} of {wanted.views}")
        found = detect_dataset(
            backend, dataset, classes, how, wanted.workers, None, step, point, VIEWS[number], cache
        )
        then, now = ({(one.id, one.sha256) for one in side} for side in (untouched, found.images))
        if changed := sorted({str(image) for image, _ in then ^ now}):
            raise InputError(
                f"{dataset.source}: the images {examples(changed, 3)} changed during the "
                "evaluation. Run it again."
            )
        packed.append(pack_view(found))
    return packed


def add_views(
    model: Path,
    data: Path,
    wanted: EvalSettings,
    run: Run,
    progress: Progress,
    cache: ImageCache | None,
) -> Run:
    """`run` was made from the same arguments, but with fewer views."""
    dataset, images = load_dataset(data, wanted.data), load_data(run).images
    artifact = prepare(load_model(model), wanted.run, progress)
    with closing(open_artifact(artifact, wanted.run)) as backend:
        classes, first = (
            pair_classes(dataset, backend.detector, wanted.data),
            run.record.settings.views,
        )
        views = detect_views(backend, dataset, classes, images, wanted, first, progress, cache)
    return store_views(run, views)
