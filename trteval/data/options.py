"""How a dataset is to be read."""

from dataclasses import dataclass
from pathlib import Path

from trteval.errors import InputError


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """`names` are classes by index, for labels that have none or no order.

    Without `need_images`, files are looked for only where a size is not annotated. Without
    `need_labels`, a plain folder of images will do. The labels of `without_classes` are dropped.
    """

    images: Path | None = None
    splits: tuple[str, ...] = ()
    subset: int | None = None
    subset_seed: int = 0
    skip_bad_images: bool = False
    names: list[str] | None = None
    without_classes: tuple[str, ...] = ()
    exif: bool = True
    voc_origin: int | None = None
    need_images: bool = True
    need_labels: bool = True

    def __post_init__(self) -> None:
        if self.subset is not None and self.subset < 1:
            raise InputError(f"--subset must be at least 1, not {self.subset}.")
        if self.subset_seed and not self.subset:
            raise InputError("--subset-seed chooses the images of a subset. Add --subset N.")
        if self.voc_origin not in (None, 0, 1):
            raise InputError(f"--voc-origin must be 0 or 1, not {self.voc_origin}.")

    @property
    def may_be_partial(self) -> bool:
        return bool(self.subset or self.skip_bad_images)


DEFAULTS = DataOptions()
