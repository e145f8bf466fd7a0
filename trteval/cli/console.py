"""Progress, notes and warnings on stderr; results on stdout."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

from trteval.progress import Progress, log
from trteval.system.text import printable

_PIPED_WIDTH = 120


class _Notes(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, self._said = console, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := self.format(record)) in self._said:  # the steps of `accept` repeat each other
            return
        self._said.add(text)
        lead = ("Warning: ", "bold yellow") if record.levelno >= logging.WARNING else ""
        for line in text.split("\n") if record.levelno == logging.DEBUG else [text]:
            self._console.print(Text.assemble(lead, printable(line)), soft_wrap=True)


class _Bar:
    """One bar at a time on a terminal. In a log, a line for each quarter of a counted task."""

    def __init__(self, display: bars.Progress) -> None:
        self._display, self._task, self._quarter = display, "", -1
        self._id = display.add_task("", total=None, steps="")

    def __call__(self, task: str, done: int, total: int) -> None:
        if task != self._task:
            self._display.remove_task(self._id)
            self._id = self._display.add_task(printable(task), total=total or None, steps="")
            self._task, self._quarter = task, -1
        steps = f"{done:,}/{total:,}" if total else ""
        self._display.update(self._id, completed=done, steps=steps)
        if self._display.disable and total and (quarter := 4 * done // total) > self._quarter:
            self._quarter = quarter
            self._display.console.print(Text(f"{printable(task)}: {steps}"), soft_wrap=True)


@contextmanager
def reporting(debug: bool) -> Iterator[Progress]:
    """Show the library's log and progress while a job runs."""
    console = Console(stderr=True, highlight=False)
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[steps]}"),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
        disable=not console.is_terminal,
    )
    notes, level = _Notes(console), log.level
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    log.addHandler(notes)
    try:
        with display:
            yield _Bar(display)
    finally:
        log.removeHandler(notes)
        log.setLevel(level)


def show(renderable: RenderableType) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    with console.capture() as capture:
        console.print(renderable)
    text = "\n".join(line.rstrip() for line in capture.get().rstrip().split("\n"))
    print(text.encode(console.encoding, "backslashreplace").decode(console.encoding), flush=True)


def show_json(content: object) -> None:
    print(json.dumps(content, indent=2, allow_nan=False), flush=True)
