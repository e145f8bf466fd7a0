"""The limits file: what a candidate must meet. AP is in points, and shares are in per cent."""

import difflib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from trteval.errors import InputError
from trteval.settings.nms import OperatingPoint
from trteval.settings.verdict import Pairing, VerdictSettings
from trteval.system.json_files import require_version
from trteval.system.yaml_file import read_yaml

FORMAT, VERSION = "trteval.limits", 1
_PINS = ("deploy_conf", "class_conf", "deploy_iou")
_UNBOUNDED = (
    *("max_nonfinite", "max_p99_ms", "max_inference_ms", "min_throughput", "max_memory_mib"),
    *("max_false_per_image", "max_class_false_per_image"),
)
ByClass: TypeAlias = float | dict[str, float] | None
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A key with "class" in it is one limit for every class, or one for each class that it names.

    The last three are no limits: they pin the thresholds at which the limits are checked.
    """

    max_drop: float | None = None
    min_ap: float | None = None
    max_class_drop: ByClass = None
    min_precision: float | None = None
    min_recall: float | None = None
    max_precision_drop: float | None = None
    max_recall_drop: float | None = None
    max_lost: float | None = None
    max_new: float | None = None
    max_reclassified: float | None = None
    max_box_drift: float | None = None
    max_score_drift: float | None = None
    max_nonfinite: int | None = None
    max_p99_ms: float | None = None
    min_throughput: float | None = None
    max_memory_mib: float | None = None
    power_mode: str | None = None
    no_throttling: bool = False
    clocks_locked: bool = False
    max_inference_ms: float | None = None
    max_false_per_image: float | None = None
    min_class_ap: ByClass = None
    min_class_precision: ByClass = None
    min_class_recall: ByClass = None
    max_class_precision_drop: ByClass = None
    max_class_recall_drop: ByClass = None
    max_class_false_per_image: ByClass = None
    deploy_conf: float | None = None
    class_conf: dict[str, float] | None = None
    deploy_iou: float | None = None

    @property
    def keys(self) -> list[str]:
        """The limits that are set."""
        given = (one.name for one in fields(self) if getattr(self, one.name) is not one.default)
        return [key for key in given if key not in _PINS]

    def pinned(self, own: OperatingPoint) -> OperatingPoint:
        iou = own.iou if self.deploy_iou is None else self.deploy_iou
        return replace(own.with_conf(self.deploy_conf, self.class_conf or {}), iou=iou)

    def for_candidate(self, own: OperatingPoint, pairing: Pairing) -> OperatingPoint:
        """Options may move only the confidences that are not pinned."""
        moved = set(self.class_conf or ()) & set(pairing.candidate_class_conf)
        if (
            (self.deploy_conf is not None and pairing.moves_conf)
            or (self.class_conf and pairing.match_conf)
            or moved
        ):
            raise InputError(
                "The limits pin the confidence, so no option may change the candidate's. Leave "
                "the option out, or take deploy_conf and class_conf out of the limits."
            )
        return self.pinned(pairing.applied_to(own))

    def __bool__(self) -> bool:
        return bool(self.keys)


def choose_limits(settings: VerdictSettings) -> Limits:
    """--max-drop takes the place of the file's."""
    given, limits = settings.limits, Limits()
    if isinstance(given, Mapping):
        limits = _limits(settings.limits_source, {"version": str(VERSION), **_as_text(given)})
    elif given:
        limits = read_limits(given)
    if settings.max_drop is not None:
        return replace(limits, max_drop=settings.max_drop)
    if given and not limits:
        raise InputError(f"{settings.limits_source}: it only pins thresholds, and sets no limit.")
    return limits


def read_limits(path: Path) -> Limits:
    content = read_yaml(path, "limits file")
    if not isinstance(content, dict):
        raise InputError(f"{path}: a limits file holds lines such as 'max_drop: 1.0'.")
    return _limits(path, content)


def _as_text(value: Any) -> Any:
    """As the reader of a file gives it."""
    if isinstance(value, Mapping):
        return {str(key): _as_text(item) for key, item in value.items()}
    return "" if value is None else str(value)


def _limits(path: Path, content: dict[str, Any]) -> Limits:
    stamp = (content.pop("format", FORMAT), content.pop("version", None))
    if not (isinstance(stamp[1], str) and re.fullmatch(r"[1-9][0-9]{0,8}", stamp[1])):
        raise InputError(
            f"{path}: its version is missing or not a whole number. Start it with 'version: 1'."
        )
    require_version(path, (stamp[0], int(stamp[1])), FORMAT, VERSION)
    values = {key: _value(path, key, text) for key, text in content.items()}
    if (limits := Limits(**values)) == Limits():
        raise InputError(f"{path}: it sets no limit, so nothing could fail it.")
    return limits


def _value(path: Path, key: str, text: Any) -> Any:
    kinds = {field.name: field.type for field in fields(Limits)}
    if key not in kinds:
        near = difflib.get_close_matches(key, kinds, 1)
        advice = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(kinds)}."
        raise InputError(f"{path}: {key!r} is not a limit. {advice}")
    if not text:
        raise InputError(f"{path}: {key} has no value. Give it one, or leave it out.")
    by_class = "class_conf" if key == "deploy_conf" else key.replace("_", "_class_", 1)
    if isinstance(text, dict) and by_class in kinds:
        raise InputError(f"{path}: {key} is for all classes together. Name classes in {by_class}.")
    try:
        if kinds[key] is bool:
            text = _WORDS.get(str(text).lower(), text)
        plain = text if kinds[key] is bool or key == "power_mode" else _numbers(text)
        value = msgspec.convert(plain, kinds[key], strict=False)
    except ValueError:  # which msgspec's errors are too
        forms = {"power_mode": "a name", "class_conf": "written as {person: 0.4, car: 0.3}"}
        wanted = "true or false" if kinds[key] is bool else forms.get(key)
        if isinstance(text, dict) and any(":" in name and not text[name] for name in text):
            wanted = "written with a space after each colon"
        raise InputError(
            f"{path}: {key} must be {wanted or 'a plain number, with a point and no unit'}, "
            f"not {text!r}."
        ) from None
    for number in value.values() if isinstance(value, dict) else [value]:
        if not isinstance(number, str):
            _check_range(path, key, number)
    return value


def _check_range(path: Path, key: str, number: float) -> None:
    most = math.inf if key in _UNBOUNDED else 1 if key in _PINS else 100
    if not (0 <= number <= most and math.isfinite(number)):
        span = "0 or more" if key in _UNBOUNDED else f"from 0 to {most}"
        raise InputError(f"{path}: {key} must be {span}, not {number:g}.")
    if key.startswith("min_") and most == 100 and 0 < number <= 1:
        raise InputError(
            f"{path}: {key} is from 0 to 100, and {number:g} looks like a fraction, which almost "
            f"anything would pass. Write {number * 100:g}."
        )


def _numbers(text: Any) -> Any:
    if isinstance(text, dict):
        return {name: _numbers(item) for name, item in text.items()}
    return float(text) if isinstance(text, str) else text
