"""How often `accept` settles a verdict, passes falsely, and has the true loss in its interval.

python benchmarks/coverage.py FOLDER [TRIALS]

The loss on 512 untouched images has rounding noise of its own, which a large population would
average out. So the population here is those images in all their views, each of which could as well
have been the photograph, and its loss is the truth. A trial draws 300 of the images, and puts each
one's views in a random order. The first part checks what that assumes: that the untouched images
lose as much as their views do. The rates are also given for the 512 untouched images' own change.
"""

import itertools
import sys
from dataclasses import replace

import numpy as np
from view_runs import detections, enter_folder

from trteval.data.images.views import VIEWS
from trteval.estimates import interval
from trteval.metrics.matching import match, pooled
from trteval.metrics.weighted import class_mean, weighted_ap
from trteval.settings.verdict import VIEWS_CAP, Resampling
from trteval.verdict.agreement import sum_by_image
from trteval.verdict.bootstrap import change, draw_weights, estimate, ratio
from trteval.verdict.looks import plan_looks
from trteval.verdict.rules import interval_status

WORLD, IMAGES, TRIALS = 512, 300, int(sys.argv[2]) if sys.argv[2:] else 400
CANDIDATES, RULE = ("good", "poor", "fp16"), Resampling()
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


def trial(seed):
    """Each candidate's change at each look."""
    random = np.random.default_rng([1, seed])
    order = random.permuted(np.tile(np.arange(VIEWS_CAP), (IMAGES, 1)), axis=1)
    drawn = order * WORLD + random.integers(WORLD, size=(IMAGES, 1))
    weights, found = draw_weights(replace(RULE, seed=seed), np.arange(IMAGES)), []
    for views, confidence in LOOKS:
        images, place = np.unique(drawn[:, :views].ravel(), return_inverse=True)
        spread = np.zeros((len(images), len(weights)), np.uint8)
        np.add.at(spread, place, weights.T.repeat(views, 0))
        aps = {name: ap(only(matches, images), spread.T) for name, matches in world.items()}
        found.append([change([aps["fp32"], aps[name]], confidence) for name in CANDIDATES])
    return dict(zip(CANDIDATES, zip(*found, strict=True), strict=True))


def verdict(changes, truth, loss):
    """At a limit of 1 point, had the true loss been `loss`. Also the last look's number."""
    for look, one in enumerate(changes):  # noqa: B007
        best, worst = (loss / 100 + truth - end for end in (one.high, one.low))
        if (status := interval_status(best * 100, worst * 100, 1)) != "inconclusive":
            break
    return status, look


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

trials = [trial(seed) for seed in range(TRIALS)]
for name in CANDIDATES:
    truth, own = whole[name] - whole["fp32"], [one[name] for one in trials]
    widths = np.mean([[(one.high - one.low) * 50 for one in changes] for changes in own], 0)
    print(f"{name}: true change {truth * 100:+.2f}; half-width at each look {widths.round(2)}")
    truths = {"the truth": truth, "the 512 untouched images' change": untouched[name]}
    for (words, truth), loss in itertools.product(truths.items(), (0.3, 1.0001)):
        ends = [verdict(changes, truth, loss) for changes in own]
        last = [changes[look] for changes, (_, look) in zip(own, ends, strict=True)]
        print(
            f"  with {words} at a loss of {loss:g}: "
            f"passes {np.mean([s == 'pass' for s, _ in ends]):.1%}, "
            f"coverage {np.mean([one.low <= truth <= one.high for one in last]):.1%}, "
            f"mean views {np.mean([LOOKS[look].views for _, look in ends]):.1f}"
        )
