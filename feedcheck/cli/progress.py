"""Shows a run's progress: as a live line on a terminal, and as plain lines in a log."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from feedcheck.core.phrases import counted
from feedcheck.reports.terminal import short_name, status_line
from feedcheck.reports.text import one_line
from feedcheck.runner.assignment import Assignment
from feedcheck.runner.results import Result
from feedcheck.runner.workers import Observer

if TYPE_CHECKING:
    from rich.progress import Progress

_LOG_SILENCE_SECONDS = 20.0
_STYLES = {"pass": "green", "fail": "bold red", "known": "yellow", "error": "bold yellow"}


def say(text: str) -> None:
    """Print a line, and ignore a closed pipe, so that `| head` cannot change the exit code."""
    try:
        print(text)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class LogProgress(Observer):
    def __init__(self, *, verdicts: bool) -> None:
        self._verdicts = verdicts
        self._started = self._last_line = time.monotonic()

    def working(self, assignment: Assignment, cases: int) -> None:
        if time.monotonic() > self._last_line + _LOG_SILENCE_SECONDS:
            so_far = f"{counted(cases, 'case')} so far" if cases else "still on its first case"
            so_far += f", {time.monotonic() - self._started:.0f} s into the run"
            self._line(
                one_line(f"...   {assignment.law:<22} {short_name(assignment.subject)}  {so_far}")
            )

    def decided(self, result: Result) -> None:
        if self._verdicts:
            self._line(status_line(result))

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        say(text)


class TerminalProgress(Observer):
    def __init__(self, progress: "Progress", laws: int, *, verdicts: bool) -> None:
        self._progress = progress
        self._verdicts = verdicts
        self._task = progress.add_task("starting", total=laws)

    def working(self, assignment: Assignment, cases: int) -> None:
        doing = one_line(f"{assignment.law}  {assignment.subject}  {counted(cases, 'case')}")
        self._progress.update(self._task, description=doing)

    def decided(self, result: Result) -> None:
        from rich.text import Text

        self._progress.advance(self._task)
        if self._verdicts:
            line = Text(status_line(result))
            line.stylize(_STYLES.get(result.status, "dim"), 0, 5)
            self._progress.console.print(line, soft_wrap=True)


@contextlib.contextmanager
def showing_progress(laws: int, *, verdicts: bool = True) -> Iterator[Observer]:
    """Yield an observer that shows progress. With `verdicts`, it prints each law's result."""
    if not sys.stdout.isatty():
        yield LogProgress(verdicts=verdicts)
        return
    from rich import progress

    columns = (
        progress.SpinnerColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, transient=True) as live:
        yield TerminalProgress(live, laws, verdicts=verdicts)
