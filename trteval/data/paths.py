"""Find files on disk from the names that a dataset gives them, and give images their ids."""

import functools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from trteval.data.dataset import ImageId
from trteval.errors import InputError, examples
from trteval.settings.data import DataSettings

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".tif", ".tiff"}
    # These cannot be read. They are listed so that they are refused, and not silently skipped.
    | {".avif", ".dng", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".pfm", ".pgm", ".ppm"}
)
# Calibration images and tuning sets are found by the same code, and have no such options.
RESTORE_IMAGES = (
    "Restore them. For the images of --data, --images can name their folder, and --subset N takes "
    "only those that are there."
)
_SYSTEM_FOLDERS = (".", "__MACOSX", "@", "$RECYCLE")


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Every such file at or below `folder`, sorted, without hidden and system files."""

    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot list this folder: {error.strerror}.")

    found = []
    for parent, subfolders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent).resolve()
        subfolders[:] = [
            name
            for name in subfolders
            if not (
                name.startswith(_SYSTEM_FOLDERS) or here.is_relative_to((here / name).resolve())
            )
        ]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    if odd := [str(path) for path in found if str(path).encode(errors="ignore") != bytes(path)]:
        raise InputError(f"{folder}: these names are not UTF-8: {examples(odd, 3)}. Rename them.")
    return sorted(found)


def find_images(folder: Path) -> list[Path]:
    return find_files(folder, IMAGE_SUFFIXES)


def image_stem(file: Path) -> str:
    """The stem of an image, or of the image that a file such as `a.txt` or `a.jpg.txt` is for."""
    inner = Path(file.stem)
    is_label = file.suffix.lower() not in IMAGE_SUFFIXES
    return inner.stem if is_label and inner.suffix.lower() in IMAGE_SUFFIXES else file.stem


def subfolder(folder: Path, name: str) -> Path | None:
    """In upper or lower case, since Windows does not tell them apart."""
    matches = (path for path in sorted(folder.glob("*")) if path.name.lower() == name.lower())
    return folder / name if (folder / name).is_dir() else next(filter(Path.is_dir, matches), None)


def posix(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))


def absolute(path: Path) -> Path:
    """Links are kept, since a linked `images` folder has its `labels` beside the link."""
    return Path(os.path.abspath(path))


def folded(name: str) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", name).casefold()


def locate_images(
    source: Path, roots: Sequence[Path], file_names: Sequence[str], may_be_missing: bool
) -> list[Path]:
    """Find them in the one root that holds the most. A missing one is where it should be."""
    names = [posix(name) for name in file_names]
    attempts = []
    for search in (_by_tail, _by_name):
        for root in filter(os.path.isdir, roots):
            attempts.append((root, found := search(root, names)))
            if all(found):
                return _distinct(source, names, list(filter(None, found)))
    nowhere: tuple[Path, list[Path | None]] = (roots[0], [None] * len(names))
    root, found = min(attempts, key=lambda attempt: attempt[1].count(None), default=nowhere)
    if may_be_missing and any(found):
        paths = [path or root / name for path, name in zip(found, names, strict=True)]
        return _distinct(source, names, paths)
    missing = [str(name) for name, path in zip(names, found, strict=True) if not path]
    where = str(root) if any(found) else " or ".join(map(str, roots))
    raise InputError(
        f"{source}: {len(missing):,} of its {len(names):,} images are not in {where}, or are there "
        f"twice: {examples(missing, 3)}. {RESTORE_IMAGES}"
    )


def images_at_hand(
    source: Path, roots: Sequence[Path], file_names: Sequence[str], settings: DataSettings
) -> list[Path | None]:
    """For a job that can do without them. Only a folder that was named is searched in depth."""
    names = [posix(name) for name in file_names]
    searches = (_by_tail, _by_name) if settings.images else (_by_tail,)
    attempts = (search(root, names) for search in searches for root in filter(os.path.isdir, roots))
    nowhere: list[Path | None] = [None] * len(names)
    found = next(filter(any, attempts), nowhere)
    if all(found) or not (any(found) or (settings.images and settings.may_be_partial)):
        return found
    located = locate_images(source, roots, file_names, may_be_missing=True)
    return [path if settings.may_be_partial or os.path.isfile(path) else None for path in located]


def image_ids(files: Sequence[PurePosixPath]) -> list[ImageId]:
    """The plainest ids that are distinct: stems as numbers, stems, or else relative paths."""
    stems = [file.stem for file in files]
    numbers = [int(stem) for stem in stems if stem.isdecimal() and len(stem) < 16]
    if len(set(numbers)) == len(files):
        return list(numbers)
    return list(stems if len(set(stems)) == len(files) else map(str, files))


def relative_names(paths: Sequence[Path]) -> list[PurePosixPath]:
    """From the deepest folder that holds them all."""
    if len({path.anchor for path in paths}) > 1:  # on several of Windows' drives
        return [PurePosixPath(path.as_posix()) for path in paths]
    root = os.path.commonpath([path.parent for path in paths])
    return [PurePosixPath(path.relative_to(root).as_posix()) for path in paths]


def _by_tail(root: Path, names: Sequence[PurePosixPath]) -> list[Path | None]:
    """Drop leading folders, which may be another machine's, until the name is found."""

    folder = os.path.join(root, "")  # joined as text, which is several times as quick
    is_folder = functools.cache(os.path.isdir)

    def find(name: PurePosixPath) -> Path | None:
        parts, is_absolute = name.parts, name.is_absolute()
        tails = [folder + "/".join(parts[skip:]) for skip in range(is_absolute, len(parts))]
        tails += [os.path.join(root, name)] if is_absolute or os.name == "nt" else []
        likely = (tail for tail in tails if is_folder(os.path.dirname(tail)))
        return next(map(Path, filter(os.path.isfile, likely)), None)

    return list(map(find, names))


def _by_name(root: Path, names: Sequence[PurePosixPath]) -> list[Path | None]:
    """Search below the root, ignoring case. The folders that a name has must match too."""
    on_disk = defaultdict(list)
    for path in find_images(root):
        on_disk[folded(path.name)].append(path)

    def find(name: PurePosixPath) -> Path | None:
        matches = []
        for path in on_disk.get(folded(name.name), ()):
            pairs = zip(path.relative_to(root).parts[::-1], name.parts[::-1], strict=False)
            if all(folded(one) == folded(other) for one, other in pairs):
                matches.append(path)
        return matches[0] if len(matches) == 1 else None

    return list(map(find, names))


def _distinct(source: Path, names: Sequence[PurePosixPath], found: list[Path]) -> list[Path]:
    name_of: dict[Path, PurePosixPath] = {}
    for name, file in zip(names, found, strict=True):
        if name_of.setdefault(file, name) != name:
            raise InputError(
                f"{source}: '{name_of[file]}' and '{name}' both lead to {file}. "
                "Restore their subfolders or, for --data, name the folder of those with --images."
            )
    return found
