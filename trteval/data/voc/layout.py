"""Find the annotations and images of a VOC dataset's splits, and pair them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trteval.data.paths import find_files, find_images, folded, posix, subfolder
from trteval.data.splits import choose_splits, split_of
from trteval.data.voc.xml_file import Annotation, read_annotation
from trteval.errors import InputError, examples
from trteval.settings.data import DataSettings
from trteval.system import input_limits
from trteval.system.files import read_text


class Pair(NamedTuple):
    """At least one of the two is there."""

    annotation: Annotation | None
    image: Path | None


class Layout(NamedTuple):
    splits: list[str]
    pairs: list[Pair]
    image_root: Path


def is_voc(folder: Path) -> bool:
    """An XML file that has nothing to do with any image does not make it one."""
    stems = {folded(xml.stem) for xml in find_files(folder, {".xml"})}
    if not stems or subfolder(folder, "Annotations"):
        return bool(stems)
    images = {folded(image.stem) for image in find_images(folder)}
    return not images or bool(stems & images)


def find_layout(folder: Path, settings: DataSettings) -> Layout:
    """A devkit has a list for each split. Any other layout may have a folder for each."""
    xml_root = subfolder(folder, "Annotations") or folder
    image_root = settings.images or subfolder(folder, "JPEGImages") or subfolder(folder, "images")
    image_root = image_root or folder
    xmls, images = find_files(xml_root, {".xml"}), find_images(image_root)
    sets = subfolder(folder, "ImageSets")
    lists = {f.stem: f for f in (subfolder(sets, "Main") or sets).glob("*.txt")} if sets else {}

    def folder_split(path: Path, root: Path) -> str:
        return split_of(path.relative_to(root).parts[:-1])

    present = lists or [folder_split(xml, xml_root) for xml in xmls]
    splits = choose_splits(folder, present, settings.splits)
    wanted = set(images)  # of which those with no annotation are background
    if splits and lists:
        stems = {stem for split in splits for stem in _listed(lists[split], [*xmls, *images])}
        xmls, wanted = [x for x in xmls if x.stem in stems], {i for i in images if i.stem in stems}
    elif splits:
        xmls = [xml for xml in xmls if folder_split(xml, xml_root) in splits]
        images = [i for i in images if folder_split(i, image_root) in (*splits, "")]
        wanted = {i for i in images if folder_split(i, image_root) or settings.images}
    pairs = _pair(list(map(read_annotation, xmls)), images)
    unlabelled = wanted.difference(pair.image for pair in pairs)
    return Layout(splits, pairs + [Pair(None, image) for image in sorted(unlabelled)], image_root)


def _listed(path: Path, files: Sequence[Path]) -> set[str]:
    """The stems in a split's list. A line may also be a path, or end in a class's flag."""
    known, stems, unknown = {file.stem for file in files}, set(), []
    lines = (
        line.strip() for line in read_text(path, "split list", input_limits.LIST_BYTES).split("\n")
    )
    for line in filter(None, lines):
        readings = (line, posix(line).name, posix(line).stem, line.split()[0])
        if stem := next(filter(known.__contains__, readings), None):
            stems.add(stem)
        else:
            unknown.append(line[:80])
    if unknown:
        raise InputError(
            f"{path}: it lists {examples(unknown, 3)}, with neither an XML file nor an image. "
            "Restore them, or take them off the list."
        )
    return stems


def _pair(annotations: list[Annotation], images: Sequence[Path]) -> list[Pair]:
    """By stem, since the name inside goes stale when files are renamed. Failing that, by name."""
    by_stem = defaultdict(list)
    for image in images:
        by_stem[folded(image.stem)].append(image)
    stems = {folded(annotation.path.stem) for annotation in annotations}
    pairs, owners = [], dict[Path, Path]()
    for annotation in annotations:
        xml, named = annotation.path, posix(annotation.image_name)
        found = by_stem[folded(xml.stem)]
        if not found and folded(named.stem) not in stems:
            found = by_stem[folded(named.stem)]
        found = [image for image in found if image.parent == xml.parent] or found
        found = [image for image in found if image.parent.name == xml.parent.name] or found
        found = [image for image in found if image.name == named.name] or found
        if found[1:]:
            listed = examples(map(str, found), 3)
            raise InputError(f"{xml}: it could be the annotation of {listed}. Rename all but one.")
        if found and owners.setdefault(found[0], xml) != xml:
            raise InputError(
                f"{found[0]}: both {owners[found[0]]} and {xml} annotate it. Keep one."
            )
        pairs.append(Pair(annotation, found[0] if found else None))
    return pairs
