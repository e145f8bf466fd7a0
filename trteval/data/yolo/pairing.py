"""Find each image's YOLO label file."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from trteval.data.names import is_label_file
from trteval.data.paths import find_files, folded, image_stem, subfolder
from trteval.data.splits import VAL_OR_TEST, choose_splits, folder_split, kind_of, split_of
from trteval.errors import InputError, examples


class LabelFiles:
    """A file is `a.txt` or `a.jpg.txt`, in the parallel `labels` folder or else beside the image.

    For images that lie apart from their dataset, it is one of the `texts`.
    """

    def __init__(self, images: list[Path], texts: Sequence[Path] = ()) -> None:
        self._stems, self._by_key = {folded(image.stem) for image in images}, defaultdict(list)
        for text in texts:
            self._by_key[folded(text.stem)].append(text)
        self._in_folder, self._labels_of = cache(_texts), cache(labels_folder)
        self.images = images
        self.files = list(map(self._among_texts if texts else self._near, images))
        used = {file.parent for file in self.files if file}
        every = {file for folder in used for file in self._in_folder(folder).values()}
        self.unclaimed = len(every - set(self.files))

    def _keys(self, image: Path) -> list[str]:
        is_others = folded(image.name) in self._stems
        return [image.stem, folded(image.stem), *([] if is_others else [folded(image.name)])]

    def _near(self, image: Path) -> Path | None:
        places = map(self._in_folder, (self._labels_of(image.parent), image.parent))
        found = (texts.get(key) for texts in places for key in self._keys(image))
        return next(filter(None, found), None)

    def _among_texts(self, image: Path) -> Path | None:
        found = next(filter(None, map(self._by_key.get, self._keys(image))), [])
        found = [text for text in found if text.parent.name == image.parent.name] or found
        if found[1:]:
            listed = examples(map(str, found), 3)
            raise InputError(f"{image}: its labels could be {listed}. Keep one, or add --split.")
        return found[0] if found else None


def labels_apart(
    home: Path, root: Path, images: list[Path], wanted: Sequence[str], is_listed: bool = False
) -> tuple[list[str], LabelFiles]:
    """Pair images below `root` with the labels of one split in `home`. Also gives that split.

    Unless the images are a list's, they may hold other splits' too.
    """
    # YOLOv5 saves its predictions below `runs`.
    texts = [one for one in texts_below(home) if "runs" not in one.relative_to(home).parts]
    by_text = {text: folder_split(text, home) for text in texts}
    by_image = {image: folder_split(image, root) for image in images}
    present = by_text if any(by_text.values()) else {} if is_listed else by_image
    if present is by_text and not wanted:
        wanted = list(filter(None, [split_of(root.parts[:-3:-1])]))
    splits = choose_splits(home, present.values(), wanted, VAL_OR_TEST) if present else []
    if not splits:
        return splits, LabelFiles(images, texts)
    own = [text for text, split in by_text.items() if split in splits or present is by_image]
    others = set(map(image_stem, texts)) - set(map(image_stem, own))
    if not (is_listed or split_of(root.parts[-2:])):
        kinds = set(map(kind_of, splits))
        images = [
            image
            for image, split in by_image.items()
            if (kind_of(split) in kinds if split else image.stem not in others)
        ]
    return splits, LabelFiles(images, own)


def texts_below(folder: Path) -> list[Path]:
    return [file for file in find_files(folder, {".txt"}) if is_label_file(file)]


def labels_folder(folder: Path) -> Path:
    for images in (folder, *folder.parents):
        if images.name.lower() == "images":
            labels = subfolder(images.parent, "labels") or images.with_name("labels")
            return labels / folder.relative_to(images)
    return folder


def _texts(folder: Path) -> dict[str, Path]:
    """By their stems, and by those as Windows compares them."""
    files = list(filter(is_label_file, folder.glob("*")))
    return {folded(file.stem): file for file in files} | {file.stem: file for file in files}
