"""How often `accept` settles a verdict, passes falsely, and fails an honest model by a guard.

python benchmarks/verdict_rates.py FOLDER [TRIALS] [--pothole]

The loss on the untouched images has rounding noise of its own, which a large population would
average out. So the population here is those images in all their views, each of which could as well
have been the photograph, and its loss is the truth. A trial draws 300 of the images, and puts each
one's views in a random order. The first part checks what that assumes: that the untouched images
lose as much as their views do. The rates are also given for the untouched images' own change.
"""

import itertools
import sys
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from view_runs import IS_POTHOLE, detections, enter_folder

from trteval.data.images.views import VIEWS
from trteval.estimates import Change, interval
from trteval.metrics.deployed import tally
from trteval.metrics.matching import match, pooled
from trteval.metrics.weighted import class_mean, weighted_ap
from trteval.settings.verdict import VIEWS_CAP, Resampling
from trteval.verdict.accuracy import view_gap
from trteval.verdict.agreement import sum_by_image
from trteval.verdict.bootstrap import change, draw_weights, estimate, ratio
from trteval.verdict.doubts import do_views_disagree
from trteval.verdict.guards import (
    Survival,
    allowed_loss,
    halved_classes,
    is_surely_beyond,
)
from trteval.verdict.limits import Limits
from trteval.verdict.looks import plan_looks
from trteval.verdict.rules import interval_status

WORLD = 313 if IS_POTHOLE else 512
IMAGES, TRIALS = 300, int(sys.argv[2]) if sys.argv[2:] else 400
CANDIDATES = ("good", "fp16") if IS_POTHOLE else ("good", "poor", "fp16")
RULE, LIMITS = Resampling(), Limits(max_drop=1)
LOOKS = plan_looks(RULE.confidence, None)


def ap(matches, weights):
    return class_mean(weighted_ap(matches, weights))


def as_images(views):
    """One set of matches, in which view v of image i is the image v * WORLD + i."""
    numbered = []
    for n, one in enumerate(views):
        label = np.where(one.label < 0, -1, one.label + n * len(one.label_image))
        image, label_image = one.image + n * WORLD, one.label_image + n * WORLD
        numbered.append(replace(one, image=image, label=label, label_image=label_image))
    return pooled(numbered)


def only(matches, images):
    """These images, numbered from 0."""
    number = np.full(WORLD * VIEWS_CAP, -1, np.int32)
    number[images] = np.arange(len(images))
    kept, labels = number[matches.image] >= 0, number[matches.label_image] >= 0
    events = kept[matches.events]
    return replace(
        matches,
        **{name: getattr(matches, name)[kept] for name in ("row", "class_id", "score", "fits")},
        image=number[matches.image[kept]],
        events=np.cumsum(kept)[matches.events[events]] - 1,
        label=np.flatnonzero(labels).searchsorted(took := matches.label[events]) - (took < 0),
        label_image=number[matches.label_image[labels]],
        label_class=matches.label_class[labels],
        label_fits=matches.label_fits[labels],
    )


def deployed_counts(views):
    """For each image as `as_images` numbers it: true detections and all by class, and labels."""
    true, found, labels = [], [], []
    for one in views:
        counted = tally(one.dataset, one.deployed)
        for counts, weight in ((true, counted.true), (found, 1)):
            counts.append(np.zeros((WORLD, len(one.dataset.names))))
            np.add.at(counts[-1], (counted.image, counted.class_id), weight)
        labels.append(counted.count().labels)
    return tuple(map(np.concatenate, (true, found, labels)))


def fails_a_guard(name, drawn, weights, confidence):
    sides = [[part[drawn].mean(1) for part in deployed[run]] for run in ("fp32", name)]
    precision = [ratio(weights, true.sum(1), found.sum(1)) for true, found, _ in sides]
    recall = [ratio(weights, true.sum(1), labels) for true, _, labels in sides]
    points = allowed_loss(LIMITS)
    true, found, labels = (np.array([side[n].T for side in sides]) for n in range(3))
    halved = halved_classes(Survival([], true, found, labels)).values()
    overall = (change(one, confidence) for one in (precision, recall))
    return any(is_surely_beyond(one, points) for one in overall) or any(map(np.any, halved))


class Seen(NamedTuple):
    """What one look shows. The `untouched` images are each one's first view."""

    pooled: Change
    untouched: Change
    fails_a_guard: bool
    views_disagree: bool


def trial(seed):
    """What each look shows of each candidate."""
    random = np.random.default_rng([1, seed])
    order = random.permuted(np.tile(np.arange(VIEWS_CAP), (IMAGES, 1)), axis=1)
    drawn = order * WORLD + random.integers(WORLD, size=(IMAGES, 1))
    weights = draw_weights(replace(RULE, seed=seed), np.arange(IMAGES))
    first, found = None, {name: [] for name in CANDIDATES}
    for views, confidence in LOOKS:
        images, place = np.unique(drawn[:, :views].ravel(), return_inverse=True)
        spread = np.zeros((len(images), len(weights)), np.uint8)
        np.add.at(spread, place, weights.T.repeat(views, 0))
        aps = {name: ap(only(matches, images), spread.T) for name, matches in world.items()}
        first = first or aps
        for name in CANDIDATES:
            alone, together = (one[name] - one["fp32"] for one in (first, aps))
            gap = view_gap(alone, together, views, confidence)
            seen = Seen(
                *(change([one["fp32"], one[name]], confidence) for one in (aps, first)),
                any(fails_a_guard(name, drawn[:, :n], weights, confidence) for n in {1, views}),
                bool(gap) and do_views_disagree(gap.low, gap.high, LIMITS.max_drop),
            )
            found[name].append(seen)
    return found


def verdict(looks, truth, loss):
    """At a limit of 1 point, had the true loss been `loss`. Also the last look's number."""

    def status_of(one):
        best, worst = (loss / 100 + truth - end for end in (one.high, one.low))
        return interval_status(best * 100, worst * 100, LIMITS.max_drop)

    for number, seen in enumerate(looks):
        status = status_of(seen.pooled)
        if seen.fails_a_guard:
            return "guard", number
        if "fail" in (status, status_of(seen.untouched)):
            return "fail", number
        if seen.views_disagree:
            return "views disagree", number
        if status == "pass":
            break
    return status, number


def check_bias(name, runs, matches):
    """Gives the change on the untouched images."""
    weights = draw_weights(RULE, np.arange(WORLD))
    untouched, shifted = (
        ap(pooled(matches[name][views]), weights) - ap(pooled(matches["fp32"][views]), weights)
        for views in (slice(1), slice(1, None))
    )
    found = {"untouched": untouched, "shifted": shifted, "bias": shifted - untouched}
    print(name, *(f"{key} {interval(estimate(v, 0.95))};" for key, v in found.items()))
    each = [
        ap(b, weights[:1]) - ap(a, weights[:1])
        for a, b in zip(matches["fp32"], matches[name], strict=True)
    ]
    print("  each view alone, the untouched first:", (np.ravel(each) * 100).round(2))
    sums = list(map(sum_by_image, runs["fp32"], runs[name]))
    own, others = (
        ratio(weights, sum(one.box_drift for one in part), sum(one.kept for one in part))
        for part in (sums[:1], sums[1:])
    )
    times = interval(estimate(others / own, 0.95), False, 1)
    print(f"  box drift in the shifted views is {times} times that in the untouched images")
    return untouched[0]


enter_folder()
runs = {
    name: [detections(name, view, WORLD) for view in VIEWS[:VIEWS_CAP]]
    for name in ("fp32", *CANDIDATES)
}
matches = {name: [match(one.dataset, one.results) for one in runs[name]] for name in runs}
untouched = {name: check_bias(name, runs, matches) for name in CANDIDATES}
world = {name: as_images(views) for name, views in matches.items()}
whole = {name: ap(one, np.ones((1, WORLD * VIEWS_CAP), np.uint8))[0] for name, one in world.items()}

deployed = {name: deployed_counts(views) for name, views in runs.items()}

trials = [trial(seed) for seed in range(TRIALS)]
for name in CANDIDATES:
    truth, own = whole[name] - whole["fp32"], [one[name] for one in trials]
    widths = np.mean([[(s.pooled.high - s.pooled.low) * 50 for s in looks] for looks in own], 0)
    print(f"{name}: true change {truth * 100:+.2f}; half-width at each look {widths.round(2)}")
    truths = {"the truth": truth, "the untouched images' change": untouched[name]}
    for (words, truth), loss in itertools.product(truths.items(), (0.3, 1.0001)):
        ends = [verdict(looks, truth, loss) for looks in own]
        last = [looks[number].pooled for looks, (_, number) in zip(own, ends, strict=True)]
        shares = Counter(status for status, _ in ends)
        print(
            f"  with {words} at a loss of {loss:g}:",
            *(f"{s} {shares[s] / TRIALS:.1%}," for s in ("pass", "guard", "views disagree")),
            f"coverage {np.mean([one.low <= truth <= one.high for one in last]):.1%},",
            f"mean views {np.mean([LOOKS[number].views for _, number in ends]):.1f}",
        )
