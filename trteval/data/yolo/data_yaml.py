"""A YOLO `data.yaml`: its class names, and where the images of its splits are."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from trteval.data.names import names_in
from trteval.data.paths import absolute, find_images, locate_images, posix
from trteval.data.splits import VAL_OR_TEST, choose_splits, kind_of
from trteval.errors import InputError
from trteval.progress import log
from trteval.system import input_limits
from trteval.system.files import read_text
from trteval.system.yaml_file import read_yaml


class DataYaml:
    def __init__(self, path: Path) -> None:
        config = read_yaml(path, "dataset file")
        if not isinstance(config, dict):
            raise InputError(f"{path}: a data.yaml must hold the keys 'val' and 'names'.")
        if "kpt_shape" in config:
            raise InputError(f"{path}: this is a keypoint dataset; trteval scores boxes only.")
        self.path = path
        self._config = {k: value for k, value in config.items() if value != ""}

    @property
    def names(self) -> list[str]:
        return names_in(self.path, self._config)

    def splits(self, wanted: Sequence[str] = ()) -> list[str]:
        present = [key for key in self._config if kind_of(key) or key in wanted]
        if chosen := choose_splits(self.path, present, wanted, VAL_OR_TEST):
            return chosen
        raise InputError(
            f"{self.path}: 'val' must name the validation images: a folder, a list file, or "
            f"several. Or choose another, as with --split {next(iter(present), 'train')}."
        )

    def sources(self, splits: Sequence[str]) -> list[Path]:
        """The folders and list files of these splits."""
        root, sources = self._config.get("path", "."), []
        for split in splits:
            value = self._config[split]
            entries = value if isinstance(value, list) else [value]
            if not all(isinstance(entry, str) for entry in [root, *entries]):
                raise InputError(
                    f"{self.path}: 'path' must be a folder, and {split!r} a folder, a list file or "
                    "a list of them."
                )
            sources += [self._resolve(posix(root), posix(entry)) for entry in entries]
        return sources

    def training_images(self) -> list[Path]:
        """Those of the training split or, where that is not on this machine, the validation's."""
        try:
            sources = self.sources(self.splits(["train"]))
        except InputError:
            sources = self.sources(self.splits())
        log.info("Calibration images from %s", ", ".join(map(str, sources)))
        return [image for source in sources for image in list_images(source)]

    def _resolve(self, root: PurePosixPath, entry: PurePosixPath) -> Path:
        """Find a split from the file's own folder, allowing for paths that are out of date."""
        home = absolute(self.path).parent
        parts = [part for part in entry.parts if part != ".."]
        tried = [home / root / entry, home.parent / root / entry] if root.parts else []
        # Roboflow writes ../valid/images for its own folder, and another download may lie above.
        tried += [home.joinpath(*parts), home / entry][:: 1 if "roboflow" in self._config else -1]
        # Leading folders may be dropped, but a bare "images" could be another split's.
        tried += [
            home.joinpath(*parts[skip:])
            for skip in range(1, len(parts))
            if len(parts) - skip > 1 or parts[skip - 1] == home.name or kind_of(parts[skip])
        ]
        tried = list(dict.fromkeys(map(absolute, tried)))
        if found := next(filter(os.path.exists, tried), None):
            return found
        raise InputError(
            f"{self.path}: cannot find '{entry}'. Tried {', '.join(map(str, tried))}. "
            "Correct the file or, for --data, name the folder with --images."
        )


def list_images(source: Path, may_be_missing: bool = False, root: Path | None = None) -> list[Path]:
    """The images in a folder, or those that a text file names: below `root`, or else beside it."""
    if source.is_dir():
        return find_images(absolute(source))
    lines = read_text(source, "image folder or list", input_limits.LIST_BYTES).split("\n")
    # Windows quotes a path that is copied.
    names = list(
        dict.fromkeys(str(posix(line.strip().strip('"'))) for line in lines if line.strip())
    )
    found = locate_images(source, [root or source.parent], names, may_be_missing)
    return list(map(absolute, found))
