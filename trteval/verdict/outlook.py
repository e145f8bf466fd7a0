"""What would settle an inconclusive drop in AP: more views, more images, or another limit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trteval.boxes import Floats
from trteval.estimates import Change
from trteval.settings.data import MOST_VIEWS
from trteval.system.text import count

_MOST_IMAGES = 1_000_000
_USUAL_NOISE = 0.85  # the share of one view's variance that views remove, in benchmarks/views.py


@dataclass(frozen=True)
class Outlook:
    """`passing_limit` is in points.

    `images_needed` is for the present views, and `views_needed` for the present images. Each is
    None where no number is likely to settle it.
    """

    within_limit: bool
    share_within_limit: float
    passing_limit: float
    images_needed: int | None
    views_needed: int | None = None


def outlook(
    ap: Change, drawn: Floats, limit: float, images: int, views: int, untouched: Change | None
) -> Outlook:
    """`untouched` is the change in view 0 alone, or None for runs that cannot have views."""
    margin = ap.value + limit
    reach = ap.value - ap.low if margin >= 0 else ap.high - ap.value
    # The side of the interval that crosses the limit shrinks with the root of the variance.
    excess = (reach / margin) ** 2 if margin else math.inf
    rounded = None
    if (needed := images * excess) <= _MOST_IMAGES:
        step = 10 ** max(int(math.log10(max(needed, 1))) - 1, 0)
        rounded = (int(max(needed, images)) // step + 1) * step
    return Outlook(
        within_limit=margin >= 0,
        share_within_limit=float((drawn[np.isfinite(drawn)] >= -limit).mean()),
        passing_limit=math.ceil(-ap.low * 1e4) / 100,
        images_needed=rounded,
        views_needed=_views_needed(ap, untouched, views, excess) if untouched else None,
    )


def _views_needed(ap: Change, untouched: Change, views: int, excess: float) -> int | None:
    """The variance has a part that is the choice of images, and noise that falls as 1 / views."""
    noise = _USUAL_NOISE
    if views > 1 and untouched.high > untouched.low:
        left = ((ap.high - ap.low) / (untouched.high - untouched.low)) ** 2
        noise = min(max((1 - left) / (1 - 1 / views), 0), 1)

    def variance(number: int) -> float:
        return 1 - noise + noise / number

    more = range(views + 1, MOST_VIEWS + 1)
    return next((number for number in more if variance(number) * excess <= variance(views)), None)


def in_words(found: Outlook, ap: Change, images: int, views: int) -> Iterator[str]:
    data = count(images, "image") + (f" in {views} views" if views > 1 else "")
    yield (
        f"The measured change, {ap.value * 100:+.2f} points, is "
        f"{'within' if found.within_limit else 'beyond'} the limit, but {data} are too few to be "
        "sure."
    )
    yield (
        f"{found.share_within_limit:.0%} of the resamples are within the limit. The smallest "
        f"limit that would pass is {found.passing_limit:g}."
    )
    ending = "pass" if found.within_limit else "fail"
    if found.images_needed:
        yield f"At this change, about {found.images_needed:,} images would make it a {ending}."
    else:
        yield "The change is so near the limit that more images are unlikely to settle it."
    if found.views_needed:
        yield (
            f"With no new labels, about {found.views_needed} views of each image would do the "
            f"same: run both models with --views {found.views_needed}."
        )
    yield "If these very images are the acceptance set, --confidence 0 lets their figure decide."
