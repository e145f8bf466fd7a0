"""The metadata that RF-DETR's exporter writes into an ONNX file."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from trteval.errors import InputError
from trteval.settings.data import ByChannel
from trteval.system import input_limits

_KEY = "rfdetr_inference"


class RfDetrMetadata(msgspec.Struct):
    """The model has one score more than `num_classes`, and some of its scores have no name."""

    means: ByChannel
    stds: ByChannel
    num_classes: int
    class_id_to_name: dict[int, str]

    @property
    def names(self) -> list[str]:
        return [self.class_id_to_name.get(n, f"class{n}") for n in range(self.num_classes + 1)]


def rfdetr_metadata(path: Path, metadata: Mapping[str, str]) -> RfDetrMetadata | None:
    if _KEY not in metadata:
        return None
    try:
        found = msgspec.json.decode(metadata[_KEY], type=RfDetrMetadata)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: its metadata {_KEY!r} cannot be read: {error}.") from None
    input_limits.CLASSES.check(found.num_classes, path)
    return found
