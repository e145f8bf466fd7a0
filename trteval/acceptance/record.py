"""The result of an acceptance test, as `accept.json` holds it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from trteval.causes.explanation import Explanation
from trteval.errors import InputError
from trteval.estimates import Estimate
from trteval.model.provenance import Int8Summary
from trteval.quantization.ladder import Ladder
from trteval.run.bench import Board, Latency, Scope
from trteval.system.files import PathLike
from trteval.system.json_files import read_versioned, to_json, to_plain
from trteval.system.results import Result
from trteval.verdict.accuracy import Delta
from trteval.verdict.comparison import Comparison, Regression
from trteval.verdict.limits import Limits
from trteval.verdict.looks import Look

FORMAT, VERSION = "trteval.accept", 2
RECORD, PLAN, JUNIT, REPORT = "accept.json", "plan.json", "junit.xml", "report.html"
REFERENCE, LADDER = "reference", "ladder.json"
BASELINE, HISTORY, CONFIG = "baseline", "history", "trteval.yaml"
RESULT_FILES = (RECORD, JUNIT, REPORT)
Outcome: TypeAlias = Literal["pass", "fail", "inconclusive", "error"]
WORST_FIRST = ("error", "fail", "inconclusive", "pass", None)


@dataclass(frozen=True, kw_only=True, repr=False)
class Candidate(Result):
    """`run` is its subfolder. The verdict is for `file`, with exactly that `sha256`.

    `speed_up` is over the candidate of the highest precision, from alternating `rounds`. `source`
    is the file that it was made from. One that fails or is inconclusive has an `explanation`.
    `folder_sha256` is the hash of its folder's list of hashes, and so covers all that ships.
    """

    name: str
    run: str
    backend: str
    simulated: bool
    verdict: Outcome
    reasons: list[str]
    precision: str | None = None
    int8: Int8Summary | None = None
    delta: Delta | None = None
    latency_ms: Latency | None = None
    speed_up: Estimate | None = None
    file: str | None = None
    sha256: str | None = None
    comparison: Comparison | None = None
    latency_scope: Scope = "frame"
    source: str
    explanation: Explanation | None = None
    rounds: list[float] = field(default_factory=list)
    dropped_share: float | None = None
    folder_sha256: str | None = None

    @property
    def warnings(self) -> list[str]:
        return self.comparison.warnings if self.comparison else []


@dataclass(frozen=True, kw_only=True, repr=False)
class Acceptance(Result):
    """`recommended` names a candidate that passed, and `recommendation` says why.

    `scope` has the classes that --classes chose. It was judged at the `looks`, with the `options`.
    """

    format: str = FORMAT
    version: int = VERSION
    folder: str
    created: str
    verdict: Outcome
    require: str
    recommended: str | None
    recommendation: str
    backend: str
    board: Board
    model: str
    limits: Limits
    limits_note: str
    rule: str
    candidates: list[Candidate]
    ladder: Ladder | None = None
    title: str | None = None
    scope: list[str] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    to_dict = to_plain  # the object that `--json` prints

    @property
    def baseline(self) -> Regression | None:
        """The first candidate's change from the baseline, which names that."""
        return next((one.comparison.baseline for one in self.candidates if one.comparison), None)

    def to_stored(self) -> bytes:
        """Give the content of `accept.json`. Its paths are relative, so the folder can move."""
        home = Path(self.folder).absolute()
        candidates = [
            replace(one, file=one.file and Path(one.file).relative_to(home).as_posix())
            for one in self.candidates
        ]
        return to_json(replace(self, folder=".", candidates=candidates))


def combine(verdicts: list[Outcome], require: str) -> Outcome:
    """Give the test's verdict: the worst candidate's, unless one pass is enough."""
    if require == "any" and "pass" in verdicts:
        return "pass"
    return min(verdicts, key=WORST_FIRST.index)


def load_acceptance(folder: PathLike) -> Acceptance:
    """Open a folder that `accept` or `collect` wrote."""
    folder = Path(folder)
    if not (folder / PLAN).exists() and not (folder / RECORD).exists():
        raise InputError(f"{folder}: this is not an acceptance test, since it has no {RECORD}.")
    if not (folder / RECORD).exists():
        raise InputError(f"{folder}: this acceptance test was interrupted. Run it again to finish.")
    stored = read_versioned(folder / RECORD, Acceptance, FORMAT, VERSION, _upgrade)
    candidates = [
        replace(one, file=one.file and str(folder.absolute() / one.file))
        for one in stored.candidates
    ]
    return replace(stored, folder=str(folder), candidates=candidates)


def _upgrade(content: dict[str, Any]) -> None:
    """Fill in what version 1 could lack: a candidate's source, and each side's thresholds."""
    for candidate in content["candidates"]:
        candidate["source"] = candidate.get("source") or candidate["name"]
        if comparison := candidate.get("comparison"):
            both = {key: comparison["deployed"][key] for key in ("conf", "iou")}
            for side in (comparison["reference"], comparison["candidate"]):
                side["thresholds"] = side.get("thresholds") or both
