"""The rows of a report: each run with its timing and verdict, from run and accept folders."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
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
from trteval.boxes import Floats
from trteval.causes.explanation import Explanation
from trteval.errors import InputError, examples
from trteval.metrics.gap import Gap
from trteval.metrics.matching import match
from trteval.metrics.weighted import coco_ap, precision_by_recall
from trteval.run.bench import Bench, Board, board_of, load_benches
from trteval.run.folder import Run, load_data, load_run
from trteval.run.record import RunRecord
from trteval.system.text import count, file_name
from trteval.verdict.bootstrap import Estimate
from trteval.verdict.checks import FRAMES_FOR_P99
from trteval.verdict.comparison import Comparison, describe_side


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """`run` is None for a candidate that could not run. It is compared with `reference`.

    A `name` takes the place of the label that its model, size and precision give.
    """

    folder: str
    model: str
    precision: str | None
    backend: str
    simulated: bool
    board: Board
    run: Run | None = None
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
        """Those that it was judged at, or else its own."""
        if self.comparison and (point := self.comparison.candidate.thresholds):
            return point.describe(self.comparison.deployed)
        return self.record.settings.deployment if self.record else None

    @property
    def dataset(self) -> str:
        if not self.record:
            return ""
        path = Path(self.record.data.path)
        name = f"{path.parent.name}/{path.name}" if path.stem == "data" else path.name
        return f"{name}, {self.record.extent}"

    @property
    def scoring(self) -> tuple[object, ...]:
        """Figures may share a chart only where this is equal. The deployed thresholds come last."""
        if not (record := self.record):
            return ()
        data, settings = record.data, record.settings
        how = (settings.resize, settings.exif) if record.model else None
        return data.labels_sha256, data.images_sha256, settings.nms, how, settings.deployment

    @cached_property
    def ap(self) -> float | None:
        if not (self.run and self.run.record.labelled):
            return None
        if coco := self.run.metrics.coco:
            return coco.ap
        data = load_data(self.run)
        return coco_ap(data.dataset, data.results)

    def pr_curve(self) -> Floats:
        assert self.run
        data = load_data(self.run)
        return precision_by_recall(match(data.dataset, data.results))


def read_folders(folders: Sequence[Path]) -> tuple[list[Entry], list[Acceptance]]:
    """A run that is in several of them, as a copied reference is, appears once."""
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
    record, side, benches = run.record, describe_side(run), load_benches(run)
    return Entry(
        folder=str(run.folder),
        model=_plain_name(side.name),
        precision=side.precision,
        backend=side.backend or "scored from a file",
        simulated=side.simulated,
        board=benches[-1].board if benches else board_of(record),
        run=run,
        bench=benches[-1] if benches else None,
        gap=record.metrics.gap,
        name=record.label,
    )


def accepted_entries(test: Acceptance) -> list[Entry]:
    folder, entries, reference = Path(test.folder), [], None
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
    """The entries end with the candidates'. Those of one label are named by their source too."""
    labels, first = Counter(entry.label for entry in entries), len(entries) - len(candidates)
    sources = [Path(one.source).parts if one.source else (one.name,) for one in candidates]
    for n, (one, source) in enumerate(zip(candidates, sources, strict=True), first):
        if labels[entries[n].label] > 1:
            alone = (
                k for k in range(1, len(source)) if sum(s[-k:] == source[-k:] for s in sources) == 1
            )
            where = Path(*source[-depth:]) if (depth := next(alone, 0)) else one.name
            entries[n] = replace(entries[n], name=f"{entries[n].label} ({where})")
    return entries


def with_labels(entries: Sequence[Entry], labels: Mapping[str, str]) -> list[Entry]:
    """`labels` go by the run's folder."""
    given = {Path(folder).resolve(): (folder, text) for folder, text in labels.items()}
    found = [given.pop(Path(entry.folder).resolve(), ("", entry.name))[1] for entry in entries]
    if given:
        raise InputError(
            f"--label: {examples([folder for folder, _ in given.values()])} is no run of this "
            f"report. Its runs are {examples([entry.folder for entry in entries])}."
        )
    return [replace(entry, name=name) for entry, name in zip(entries, found, strict=True)]


def _plain_name(file: str) -> str:
    """Without a precision, which is shown as it was measured, and not as the name claims."""
    return re.sub(r"(?i)([-_](fp32|fp16|int8)(-[0-9a-f]{12})?)+$", "", Path(file).stem) or file


@dataclass(frozen=True)
class Row:
    """Accuracy is in fractions, and None is unknown."""

    model: str
    size: str
    precision: str | None
    device: str
    host: str
    backend: str
    simulated: bool
    dataset: str
    batch: int | None
    verdict: str | None
    ap: float | None
    ap_change: float | None
    ap_change_low: float | None
    ap_change_high: float | None
    map50: float | None
    p50_ms: float | None
    p99_ms: float | None
    throughput: float | None
    file_mb: float | None
    folder: str
    reference: str | None
    reasons: str
    warnings: str
    views: int | None = None
    partial: bool | None = None
    thresholds: str | None = None
    label: str = ""
    latency_scope: str | None = None


def to_row(entry: Entry) -> Row:
    record, bench = entry.record, entry.bench
    change = entry.comparison.delta.ap if entry.comparison else None
    return Row(
        model=entry.model,
        size=entry.size,
        precision=entry.precision,
        device=entry.board.model,
        host=entry.board.host,
        backend=entry.backend,
        simulated=entry.simulated,
        dataset=entry.dataset,
        batch=bench.batch if bench else None,
        verdict=entry.verdict,
        ap=entry.ap,
        ap_change=change.value if change else None,
        ap_change_low=change.low if change else None,
        ap_change_high=change.high if change else None,
        map50=record.metrics.yolov5.map50 if record and record.metrics.yolov5 else None,
        p50_ms=bench.latency_ms.p50 if bench else None,
        p99_ms=bench.latency_ms.p99 if bench else None,
        throughput=bench.throughput if bench else None,
        file_mb=record.model_bytes / 1e6 if record and record.model_bytes else None,
        folder=entry.folder,
        reference=str(entry.reference.folder) if entry.reference else None,
        reasons=" ".join(entry.reasons),
        warnings=" ".join(filter(None, [*entry.warnings, entry.few_frames])),
        views=entry.comparison.views if entry.comparison else None,
        partial=entry.comparison.partial if entry.comparison else None,
        thresholds=entry.thresholds,
        label=entry.label,
        latency_scope=bench.scope if bench else None,
    )
