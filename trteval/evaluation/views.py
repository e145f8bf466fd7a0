"""Run the further views of a dataset's images: with a new run, or added to a finished one."""

from collections.abc import Sequence
from contextlib import closing

from trteval.backends.base import Backend
from trteval.backends.runtime import ModelFile, open_artifact
from trteval.data.classes import ClassMap
from trteval.data.dataset import Dataset
from trteval.data.images.cache import ImageCache
from trteval.data.images.views import VIEWS
from trteval.errors import InputError, examples
from trteval.evaluation.classes import pair_classes
from trteval.evaluation.loop import detect_dataset
from trteval.preparation.prepare import prepare
from trteval.progress import Progress, within
from trteval.run.folder import Run, ViewFile, compress_view, load_data, store_views
from trteval.run.record import ImageRecord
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
) -> list[ViewFile]:
    """Run each view from `first` to the last that is wanted."""
    how = wanted.run.preprocessing
    point = wanted.run.thresholds.operating_point
    files = []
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
        files.append(compress_view(found))
    return files


def add_views(
    model: ModelFile,
    dataset: Dataset,
    wanted: EvalSettings,
    run: Run,
    progress: Progress,
    cache: ImageCache | None,
) -> Run:
    """Add views to a run that was made from the same arguments, but with fewer."""
    dataset = dataset.copy()
    images = load_data(run).images
    first = run.record.settings.views
    with closing(open_artifact(prepare(model, wanted.run, progress), wanted.run)) as backend:
        classes = pair_classes(dataset, backend.detector, wanted.data)
        views = detect_views(backend, dataset, classes, images, wanted, first, progress, cache)
    return store_views(run, views)
