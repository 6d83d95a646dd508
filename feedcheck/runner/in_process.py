"""A worker that runs laws in the caller's own process, where closures and debuggers work."""

import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from feedcheck.core import Violation
from feedcheck.core.calls import Overdue, Stopwatch, activity
from feedcheck.core.child_group import close_groups
from feedcheck.runner import law_runner
from feedcheck.runner.assignment import Assignment
from feedcheck.runner.status import Findings
from feedcheck.toolkit.seeds import GlobalGenerators

_DEBUGGERS = {"bdb", "pdb"}


class InProcess:
    """Tests laws on one object, and restores the global random generators afterwards."""

    in_process = True
    key = ""

    def __init__(self, target: Any) -> None:
        self._target = target
        self.violation: Violation | None = None

    def run(self, assignment: Assignment, on_update: Callable[[Findings], None]) -> Findings:
        generators = GlobalGenerators.capture()
        try:
            with _watchdog(assignment.timeout):
                found, self.violation = law_runner.judge(assignment, self._target, on_update)
        finally:
            generators.restore()
        return found

    def close(self) -> None:
        close_groups()


@contextlib.contextmanager
def _watchdog(timeout: float) -> Iterator[None]:
    """Interrupt a call that takes too long. This works only for Python on the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    stopwatch, finished = Stopwatch(activity, timeout), threading.Event()

    def interrupt(_: int, frame: FrameType | None) -> None:
        modules = {each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame)}
        if activity.call and stopwatch.overdue() and not modules & _DEBUGGERS:
            activity.tick()
            raise Overdue(f"no answer for {stopwatch.limit:g} s")

    def watch(main: int) -> None:
        while not finished.wait(0.1):
            if stopwatch.overdue() and activity.call:
                signal.pthread_kill(main, signal.SIGUSR2)

    previous = signal.signal(signal.SIGUSR2, interrupt)
    watcher = threading.Thread(target=watch, args=(threading.get_ident(),), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
        signal.signal(signal.SIGUSR2, previous or signal.SIG_DFL)
