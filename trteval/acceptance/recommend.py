"""Choose among the candidates that passed: the fastest, if it is faster by enough."""

from collections.abc import Mapping, Sequence

import numpy as np

from trteval.acceptance.record import Candidate
from trteval.model.detector import precision_rank
from trteval.settings.verdict import Resampling
from trteval.verdict.bootstrap import Estimate, draw_weights, estimate, ratio

LEAST_GAIN = 1.05  # how much faster a lower precision must be


def by_precision(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The highest first."""
    return sorted(candidates, key=lambda candidate: precision_rank(candidate.precision))


def speed_up(slow_ms: Sequence[float], fast_ms: Sequence[float]) -> Estimate:
    """The geometric mean of the rounds' ratios, with a 95% interval over the rounds."""
    resampling, gains = Resampling(), np.log(np.divide(slow_ms, fast_ms))
    weights = draw_weights(resampling, np.arange(len(gains)))
    found = estimate(np.exp(ratio(weights, gains, np.ones(len(gains)))), resampling.confidence)
    assert found is not None
    return found


def is_worthwhile(gain: Estimate) -> bool:
    return gain.value >= LEAST_GAIN and gain.low > 1


def times(found: Estimate) -> str:
    return f"{found.value:.2f} times ({found.low:.2f} to {found.high:.2f})"


def recommend(
    candidates: Sequence[Candidate], rounds: Mapping[str, Sequence[float]]
) -> tuple[str | None, str]:
    """A name, and the reason. `rounds` has each timed candidate's latencies."""
    passed = [one for one in by_precision(candidates) if one.verdict == "pass"]
    if not passed:
        return None, "No candidate passed."
    best, *others = passed
    if not others:
        return best.name, "It is the only candidate that passed."
    if any(one.name not in rounds for one in passed):
        simulated = any(one.simulated for one in passed)
        why = "Simulated timings cannot rank them" if simulated else "The timed rounds failed"
        return best.name, f"{why}, so this is the highest precision that passed."
    reason = ""
    for other in others:
        gain = speed_up(rounds[best.name], rounds[other.name])
        if gain.value > 1 if other.precision == best.precision else is_worthwhile(gain):
            best, reason = other, f"It is {times(gain)} as fast as {best.name}. "
        else:
            reason += f"{other.name} is only {times(gain)} as fast. "
            if other.precision != best.precision:
                reason += f"A lower precision must be at least {LEAST_GAIN - 1:.0%} faster. "
    return best.name, reason.strip()
