"""The sentences that explain a verdict."""

from collections.abc import Iterator

from trteval.verdict.comparison import Comparison


def reasons(comparison: Comparison) -> list[str]:
    """The checks that decided it: faults of the graph, then failures, then inconclusive ones."""
    open_checks = [check for check in comparison.checks if check.status != "pass"]
    open_checks.sort(key=lambda check: (check.limit != "graph", check.status != "fail"))
    return [*(c.reason for c in open_checks or comparison.checks), *outlook_lines(comparison)]


def outlook_lines(comparison: Comparison) -> Iterator[str]:
    """What an inconclusive AP drop means, and what would settle it."""
    if not ((outlook := comparison.outlook) and (ap := comparison.delta.ap)):
        return
    yield (
        f"The measured change, {ap.value * 100:+.2f} points, is "
        f"{'within' if outlook.within_limit else 'beyond'} the limit, but "
        f"{comparison.images:,} images are too few to be sure."
    )
    yield (
        f"{outlook.share_within_limit:.0%} of the resamples are within the limit. The smallest "
        f"limit that would pass is {outlook.passing_limit:g}."
    )
    if outlook.images_needed:
        ending = "pass" if outlook.within_limit else "fail"
        yield f"At this change, about {outlook.images_needed:,} images would make it a {ending}."
    else:
        yield "The change is so near the limit that more images are unlikely to settle it."
    yield "If these very images are the acceptance set, --confidence 0 lets their figure decide."
