"""Judge on more views only while the verdict is open, with no more false passes than one look.

Each look could pass falsely. So the looks share the chance that one interval has of missing the
true value, and each takes a wider interval (Bonferroni's correction).
"""

from collections.abc import Sequence
from typing import NamedTuple

from trteval.settings.verdict import VIEWS_CAP

_EARLY_VIEWS, _EARLY_SHARE = (1, 4), 0.2


class Look(NamedTuple):
    views: int
    confidence: float


def plan_looks(confidence: float, views: int | None, available: int = VIEWS_CAP) -> list[Look]:
    """One look if the number of `views` was chosen. `available` is what the reference can have."""
    if not confidence:
        return [Look(1, 0)]
    most = min(views or VIEWS_CAP, available)
    early = [] if views else [count for count in _EARLY_VIEWS if count < most]
    shares = [*[_EARLY_SHARE] * len(early), 1 - _EARLY_SHARE * len(early)]
    return [
        Look(count, round(1 - (1 - confidence) * share, 12))
        for count, share in zip([*early, most], shares, strict=True)
    ]


def describe_looks(looks: Sequence[Look]) -> str:
    """To follow a rule's words. Nothing for a single look at the untouched images."""
    if not looks[1:]:
        return f", over {looks[0].views} views of each image" if looks[0].views > 1 else ""
    steps = ", ".join(f"{look.confidence * 100:g}% with {look.views}" for look in looks)
    return (
        f". Views of each image are added until the verdict is settled, and the interval is "
        f"widened to allow for that: {steps} views"
    )
