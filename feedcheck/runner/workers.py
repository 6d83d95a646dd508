"""The interfaces of workers and observers, and the function that gives a worker one task."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from feedcheck.runner.assignment import Assignment
from feedcheck.runner.plan import Task
from feedcheck.runner.results import Result
from feedcheck.runner.status import Findings


class Worker(Protocol):
    """Runs one assignment at a time, in a child process or in the caller's process."""

    in_process: bool
    # The `pool_key` of the assignments that its current child process is set up for.
    key: str

    def run(self, assignment: Assignment, on_update: Callable[[Findings], None]) -> Findings: ...

    def close(self) -> None: ...


class Observer:
    """Receives progress from any thread of a run. This base class ignores it."""

    def working(self, assignment: Assignment, cases: int) -> None:
        """Report that a law is being tested, and how many of its cases have been judged."""

    def decided(self, result: Result) -> None:
        """Report a law's final result."""


@dataclass
class Dispatcher:
    """Runs tasks on one worker, times them, and reports their progress."""

    worker: Worker
    observer: Observer = field(default_factory=Observer)
    stop: threading.Event = field(default_factory=threading.Event)

    def run(self, task: Task, on_update: Callable[[Findings], None] = lambda _: None) -> Findings:
        """Run a task with what is known now about the laws before it."""
        task.failed_at_start = task.plan.failed_before(task.law)
        return self.run_assignment(task, task.plan.assignment(task), on_update)

    def run_assignment(
        self,
        task: Task,
        assignment: Assignment,
        on_update: Callable[[Findings], None] = lambda _: None,
    ) -> Findings:
        def update(so_far: Findings) -> None:
            self.observer.working(assignment, so_far.judged)
            on_update(so_far)

        if found := task.plan.findings_without_running(task, assignment):
            return found
        if self.stop.is_set():
            return Findings(error="the run was interrupted", topic="interrupted")
        started = time.monotonic()
        self.observer.working(assignment, 0)
        found = self.worker.run(assignment, update)
        task.seconds += time.monotonic() - started
        return found
