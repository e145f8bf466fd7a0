"""Hold a pair of runs, or a slice of them, against the limits and the guards."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from trteval.progress import Progress
from trteval.run.bench import load_benches
from trteval.settings.verdict import Resampling
from trteval.verdict.checks import Check, check_limits
from trteval.verdict.comparison import ON_UNTOUCHED
from trteval.verdict.figures import Figures, measure_figures
from trteval.verdict.guards import check_guards
from trteval.verdict.limits import Limits
from trteval.verdict.looks import Look
from trteval.verdict.matched import MatchCache
from trteval.verdict.measures import Evidence
from trteval.verdict.pair import RunPair


class Assessment(NamedTuple):
    figures: Figures
    evidence: Evidence
    checks: list[Check]


@dataclass(frozen=True)
class Assessor:
    """Takes one `look` at any number of pairs."""

    look: Look
    resampling: Resampling
    progress: Progress

    def whole(self, pair: RunPair, limits: Limits, matches: MatchCache) -> Assessment:
        """Check every limit on a candidate, also those on its timing."""
        candidate = pair.runs[1]
        run = Evidence(
            record=candidate.record,
            benches=load_benches(candidate),
            judged_nms=replace(candidate.record.settings.deployed, conf=pair.points[1].lowest),
        )
        return self._assess(pair, limits, run, matches)

    def accuracy(self, pair: RunPair, limits: Limits) -> Assessment:
        """Check limits on accuracy alone, as on a slice or against a baseline."""
        return self._assess(pair, limits, Evidence(), MatchCache())

    def _assess(
        self, pair: RunPair, limits: Limits, run: Evidence, matches: MatchCache
    ) -> Assessment:
        def at(look: Look) -> Assessment:
            figures = measure_figures(pair, look, self.resampling, matches, self.progress)
            evidence = replace(
                run,
                subject=figures.all_classes,
                classes=figures.classes,
                agreement=figures.agreement,
                views=look.views,
                confidence=look.confidence,
                ap_cap=figures.delta.ap_cap,
            )
            guards = check_guards(limits, evidence, figures.survival)
            checks = [*check_limits(limits, evidence), *guards] if limits else []
            return Assessment(figures, evidence, checks)

        pooled = at(self.look)
        if self.look.views == 1 or not limits:
            return pooled
        untouched = at(self.look._replace(views=1))
        return pooled._replace(checks=_with_failures(pooled.checks, untouched.checks))


def _with_failures(pooled: list[Check], untouched: list[Check]) -> list[Check]:
    """Let no views overrule the untouched images: what surely fails on those has failed."""
    checks = list(pooled)
    for check in (one for one in untouched if one.status == "fail"):
        failure = replace(check, reason=f"{ON_UNTOUCHED} {check.reason}")
        same = [one for one in checks if (one.limit, one.subject) == (check.limit, check.subject)]
        if not same:
            checks.append(failure)
        elif all(one.status != "fail" for one in same):
            checks[checks.index(same[0])] = failure
    return checks
