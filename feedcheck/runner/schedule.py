"""The runner: hands the tasks of all subjects to workers, and gathers the report."""

import contextlib
import platform
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib import metadata
from typing import Protocol

from feedcheck.core import data_folders
from feedcheck.runner.job import Job
from feedcheck.runner.plan import Plan, Task
from feedcheck.runner.results import Report, Result
from feedcheck.runner.saved_cases import CaseStore
from feedcheck.runner.settings import Request, Settings
from feedcheck.runner.status import Findings
from feedcheck.runner.supervised import Supervised, Unloadable, pool_key


class Worker(Protocol):
    # Whether jobs run in the caller's own process, where hosts cannot be chosen.
    in_process: bool
    key: str

    def run(self, job: Job, on_update: Callable[[Findings], None]) -> Findings: ...

    def close(self) -> None: ...


class Observer:
    """Told of a run as it goes, from any thread. This one ignores it."""

    def working(self, job: Job, cases: int) -> None:
        """A law is being searched, and so many cases have been judged."""

    def decided(self, result: Result) -> None:
        """A law has its verdict."""


@data_folders.for_one_run()
def run(
    requests: Sequence[Request],
    settings: Settings,
    observer: Observer | None = None,
    stop: threading.Event | None = None,
    worker: Worker | None = None,
) -> Report:
    """Judge every request: in child processes, or else by the given worker, on this thread.

    Setting `stop` ends the run early, with a report of what is known by then.
    """
    started, clock = datetime.now(UTC), time.monotonic()
    stop = stop or threading.Event()
    store = CaseStore(settings.root, settings.timeout) if settings.keep_cases else None
    plans = [
        Plan(each, settings, store, in_process=bool(worker and worker.in_process))
        for each in requests
    ]
    queue = _Queue(plans, observer or Observer(), stop)
    if worker:
        queue.work(worker)
    else:
        with ThreadPoolExecutor(settings.jobs) as threads:
            workers = [Supervised(settings, stop) for _ in range(settings.jobs)]
            try:
                for future in [threads.submit(queue.work, each) for each in workers]:
                    future.result()
            except BaseException:
                stop.set()
                raise
    results = [plan.result(law) for plan in plans for law in plan.request.laws]
    versions = {"python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("feedcheck", "hypothesis")}
    return Report(
        results=results,
        seed=settings.seed,
        profile=settings.profile,
        versions=versions | {name: v for each in results for name, v in each.versions.items()},
        started=started.isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - clock, 3),
        interrupted=stop.is_set(),
        survey=settings.survey,
    )


def perform(task: Task, job: Job, worker: Worker, observer: Observer) -> Findings:
    """One task's findings. It is timed."""
    clock = time.monotonic()
    found = task.plan.without_running(task, job)
    if found is None:
        observer.working(job, 0)
        try:
            found = worker.run(job, lambda so_far: observer.working(job, so_far.judged))
        except Unloadable as unloadable:
            found = unloadable.found
            task.plan.give_up(task, found.error)
    task.seconds = time.monotonic() - clock
    return found


class _Queue:
    def __init__(self, plans: Sequence[Plan], observer: Observer, stop: threading.Event) -> None:
        self._waiting = {
            task: pool_key(task.plan.request.address, task.host)
            for plan in plans
            for task in plan.tasks
        }
        self._observer = observer
        self._stop = stop
        self._changed = threading.Condition()
        self._busy_with: dict[Worker, Task] = {}
        self._broken = False

    def work(self, worker: Worker) -> None:
        try:
            with contextlib.closing(worker):
                while task := self._next(worker):
                    self._do(task, worker)
        except BaseException:
            self._broken = True
            raise

    def _do(self, task: Task, worker: Worker) -> None:
        job = task.plan.job(task)
        if self._stop.is_set():
            found = Findings(error="interrupted")
        else:
            found = perform(task, job, worker, self._observer)
        with self._changed:
            if verdict := task.plan.finish(task, found):
                self._observer.decided(verdict)
            del self._busy_with[worker]
            self._changed.notify_all()

    def _next(self, worker: Worker) -> Task | None:
        with self._changed:
            while self._waiting and not self._broken:
                if task := self._best_for(worker):
                    del self._waiting[task]
                    self._busy_with[worker] = task
                    return task
                self._changed.wait(0.1)
            return None

    def _best_for(self, worker: Worker) -> Task | None:
        """A task that suits the worker's child, else one that no other child is set up for."""
        taken = {
            pool_key(task.plan.request.address, task.host) for task in self._busy_with.values()
        }
        preferred = sorted(
            self._waiting,
            key=lambda task: (self._waiting[task] != worker.key, self._waiting[task] in taken),
        )
        return next((task for task in preferred if task.plan.ready(task)), None)
