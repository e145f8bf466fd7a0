"""The entries of a report: each run with its timing and verdict, from run and accept folders."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from trteval.acceptance.record import (
    PLAN,
    RECORD,
    REFERENCE,
    Acceptance,
    Candidate,
    Outcome,
    load_acceptance,
)
from trteval.causes.explanation import Explanation
from trteval.errors import InputError, examples
from trteval.estimates import Estimate
from trteval.metrics.caps import COCO_CAP, ap_cap, cap_words
from trteval.metrics.gap import Gap
from trteval.metrics.weighted import coco_ap
from trteval.run.bench import Bench, Board, board_of, load_benches, main_bench
from trteval.run.folder import Run, load_data, load_run
from trteval.run.record import RunRecord
from trteval.system.text import count, file_name
from trteval.verdict.comparison import Comparison, Side, describe_side
from trteval.verdict.measures import FRAMES_FOR_P99


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """`run` is None for a candidate that could not run. It is compared with `reference`.

    `file` is the model or the predictions of its run, and `bench` the run's main timing. A `name`
    takes the place of the label that its model, size and precision give.
    """

    folder: str
    model: str
    precision: str | None
    backend: str
    simulated: bool
    board: Board
    run: Run | None = None
    file: Side | None = None
    ap: float | None = None
    ap_cap: int = COCO_CAP
    bench: Bench | None = None
    is_reference: bool = False
    reference: Run | None = None
    comparison: Comparison | None = None
    verdict: Outcome | None = None
    reasons: list[str] = field(default_factory=list)
    speed_up: Estimate | None = None
    gap: Gap | None = None
    name: str | None = None
    explanation: Explanation | None = None

    @property
    def p99_ms(self) -> float:
        return self.bench.latency_ms.p99 if self.bench else 0

    @property
    def few_frames(self) -> str:
        if not self.bench or self.bench.frames >= FRAMES_FOR_P99:
            return ""
        return (
            f"The p99 is from only {count(self.bench.frames, 'frame')}, and needs {FRAMES_FOR_P99}."
        )

    @property
    def record(self) -> RunRecord | None:
        return self.run.record if self.run else None

    @property
    def warnings(self) -> list[str]:
        timing = self.bench.warnings if self.bench else []
        return [*self.record.graph_faults, *self.record.warnings, *timing] if self.record else []

    @property
    def size(self) -> str:
        if not (self.record and (model := self.record.model)):
            return ""
        size = str(model.size.width if len(set(model.size)) == 1 else model.size)
        return f"{size} rect" if self.record.settings.rect else size

    @property
    def label(self) -> str:
        parts = [self.model, self.size, (self.precision or "").upper()]
        return self.name or " ".join(filter(None, parts))

    @property
    def thresholds(self) -> str | None:
        """The thresholds that it was judged at, or else its own."""
        if self.comparison:
            return self.comparison.candidate.thresholds.describe(self.comparison.deployed)
        return self.record.settings.deployment if self.record else None

    @property
    def dataset(self) -> str:
        if not self.record:
            return ""
        path = Path(self.record.data.path)
        name = f"{path.parent.name}/{path.name}" if path.stem == "data" else path.name
        cap = cap_words(self.ap_cap)
        return f"{name}, {self.record.extent}{cap and ', AP'}{cap}"

    @property
    def scoring(self) -> tuple[object, ...]:
        """All that its figures depend on, but the model. The deployed thresholds come last."""
        if not (record := self.record):
            return ()
        data = record.data
        settings = record.settings
        how = (settings.resize, settings.exif) if record.model else None
        return data.labels_sha256, data.images_sha256, settings.nms, how, settings.deployment

    @property
    def common_scoring(self) -> tuple[object, ...]:
        """The part of `scoring` that is the same for models of every family."""
        if not (self.record and (nms := self.record.settings.nms)):
            return self.scoring
        settings = self.record.settings
        deployed = settings.deployed.conf, tuple(settings.class_conf.items())
        return *self.scoring[:2], nms.conf, nms.max_det, settings.exif, deployed


def read_folders(folders: Sequence[Path]) -> tuple[list[Entry], list[Acceptance]]:
    """Read run and accept folders. A run that is in several, as a reference may be, counts once."""
    entries: dict[object, Entry] = {}
    tests = []
    for folder in {folder.resolve(): folder for folder in folders}.values():
        if (folder / RECORD).exists() or (folder / PLAN).exists():
            tests.append(load_acceptance(folder))
            found = accepted_entries(tests[-1])
        else:
            found = [run_entry(load_run(folder))]
        for entry in found:
            record = entry.record
            key = (record.created, record.timings.wall_s, entry.board) if record else entry
            if key not in entries or entry.verdict:
                entries[key] = entry
    return list(entries.values()), tests


def run_entry(run: Run) -> Entry:
    record = run.record
    side = describe_side(run)
    bench = main_bench(load_benches(run))
    ap, cap = _judged_ap(run)
    return Entry(
        folder=str(run.folder),
        model=_plain_name(side.name),
        precision=side.precision,
        backend=side.backend or "scored from a file",
        simulated=side.simulated,
        board=bench.board if bench else board_of(record),
        run=run,
        file=side,
        ap=ap,
        ap_cap=cap,
        bench=bench,
        gap=record.metrics.gap,
        name=record.label,
    )


def _judged_ap(run: Run) -> tuple[float | None, int]:
    """Give the AP that a verdict would be on, and its cap on detections."""
    if not run.record.labelled:
        return None, COCO_CAP
    data = load_data(run)
    cap = ap_cap(data.dataset)
    if run.metrics.coco and cap == COCO_CAP:
        return run.metrics.coco.ap, cap
    return coco_ap(data.dataset, data.results), cap


def accepted_entries(test: Acceptance) -> list[Entry]:
    folder = Path(test.folder)
    entries = []
    reference = None
    if any(candidate.comparison for candidate in test.candidates):
        reference = load_run(folder / REFERENCE)
        entries.append(replace(run_entry(reference), is_reference=True))
    for one in test.candidates:
        home = folder / file_name(one.run)
        if one.comparison:
            entry = run_entry(run := load_run(home))
            if describe_side(run).sha256 != one.comparison.candidate.sha256:
                raise InputError(f"{home}: this is not the run that {folder / RECORD} judged.")
        else:
            entry = Entry(
                folder=str(home),
                model=_plain_name(test.model if one.precision else one.name),
                precision=one.precision,
                backend=test.backend,
                simulated=one.simulated,
                board=test.board,
            )
        judged = replace(entry, reference=reference, comparison=one.comparison, verdict=one.verdict)
        entries.append(
            replace(judged, reasons=one.reasons, speed_up=one.speed_up, explanation=one.explanation)
        )
    return _told_apart(entries, test.candidates)


def _told_apart(entries: list[Entry], candidates: list[Candidate]) -> list[Entry]:
    """Name the candidates that share a label by their source too. They are the last entries."""
    labels = Counter(entry.label for entry in entries)
    sources = [Path(one.source).parts for one in candidates]
    for number, candidate in enumerate(candidates, len(entries) - len(candidates)):
        entry = entries[number]
        if labels[entry.label] > 1:
            where = _unique_ending(Path(candidate.source).parts, sources) or candidate.name
            entries[number] = replace(entry, name=f"{entry.label} ({where})")
    return entries


def _unique_ending(path: tuple[str, ...], paths: list[tuple[str, ...]]) -> Path | None:
    """Find the shortest end of a path that none of the others has."""
    for depth in range(1, len(path)):
        if sum(other[-depth:] == path[-depth:] for other in paths) == 1:
            return Path(*path[-depth:])
    return None


def with_labels(entries: Sequence[Entry], labels: Mapping[str, str]) -> list[Entry]:
    """Name entries as `labels` says, which has each name by its run's folder."""
    given = {Path(folder).resolve(): (folder, text) for folder, text in labels.items()}
    found = [given.pop(Path(entry.folder).resolve(), ("", entry.name))[1] for entry in entries]
    if given:
        raise InputError(
            f"--label: {examples([folder for folder, _ in given.values()])} is no run of this "
            f"report. Its runs are {examples([entry.folder for entry in entries])}."
        )
    return [replace(entry, name=name) for entry, name in zip(entries, found, strict=True)]


def _plain_name(file: str) -> str:
    """Strip the precision from a file's name. It is shown as measured, and not as claimed."""
    return re.sub(r"(?i)([-_](fp32|fp16|int8)(-[0-9a-f]{12})?)+$", "", Path(file).stem) or file
