"""Handing tasks to workers, so that the results are those of one worker taking them in order."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from msgspec.structs import replace

from feedcheck.core.exceptions import FATAL_KINDS
from feedcheck.runner.case_runner import same_fault
from feedcheck.runner.job import EarlierCase, Job
from feedcheck.runner.plan import Plan, Task
from feedcheck.runner.results import Result
from feedcheck.runner.status import Findings
from feedcheck.runner.supervised import Supervised, pool_key
from feedcheck.runner.warm_parents import WarmParents

# A failure is confirmed even when the budget has ended, since it may not be the subject's.
_SECONDS_TO_CONFIRM = 10.0
_ONLY_ALONE = (
    "it went wrong beside other child processes, but not alone, so its laws then ran one at a "
    "time. Does it use a fixed path or port, or much memory? --jobs 1 saves the first try"
)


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


def perform(task: Task, job: Job, worker: Worker, observer: Observer) -> Findings:
    """One task's findings. It is timed."""

    def on_update(so_far: Findings) -> None:
        task.is_promising = so_far.complete and not so_far.failures
        observer.working(job, so_far.judged)

    clock = time.monotonic()
    found = task.plan.without_running(task, job)
    if found is None:
        observer.working(job, 0)
        found = worker.run(job, on_update)
    task.is_promising = not (found.failures or found.error)
    task.seconds += time.monotonic() - clock
    return found


class TaskQueue:
    """A law may start before those that it waits for are decided, and is redone if they fail."""

    def __init__(
        self,
        plans: Sequence[Plan],
        workers: Sequence[Worker],
        observer: Observer,
        stop: threading.Event,
    ) -> None:
        self._keys = {t: pool_key(p.request.address, t.host) for p in plans for t in p.tasks}
        self._waiting, self._undecided = dict.fromkeys(self._keys), dict.fromkeys(self._keys)
        self._observer, self._stop = observer, stop
        self._pool = [each for each in workers if isinstance(each, Supervised) and len(workers) > 1]
        self.parents = WarmParents()
        self._changed = threading.Condition()
        self._running: dict[Worker, Task] = {}
        self._ran_beside_others: set[Task] = set()
        self._wanting_to_be_alone = 0
        self._one_at_a_time: set[Plan] = set()
        self._confirmed_errors: set[tuple[Plan, str]] = set()
        self._owners: dict[tuple[Plan, str], Worker] = {}
        self._ended: dict[Task, tuple[Job, Findings]] = {}
        self._broken = False

    def work(self, worker: Worker) -> None:
        try:
            with contextlib.closing(worker):
                while task := self._next(worker):
                    self._do(task, worker)
        except BaseException:
            self._broken = True
            raise

    def _next(self, worker: Worker) -> Task | None:
        with self._changed:
            while self._undecided and not self._broken:
                if task := self._best_for(worker):
                    del self._waiting[task]
                    if task.host and task.host.one_process:
                        self._owners[task.plan, self._keys[task]] = worker
                    return task
                self._changed.wait(0.05)
            return None

    def _best_for(self, worker: Worker) -> Task | None:
        """A task that suits the worker's child, else one that no other child is set up for."""
        keys = self._keys
        taken = {keys[task] for task in self._undecided if task not in self._waiting}
        preferred = sorted(self._waiting, key=lambda t: (keys[t] != worker.key, keys[t] in taken))
        own = (t for t in preferred if self._owners.get((t.plan, keys[t]), worker) is worker)
        return next((task for task in own if task.plan.may_start(task)), None)

    def _do(self, task: Task, worker: Worker) -> None:
        is_alone = task.plan in self._one_at_a_time
        with self._turn(task, worker, alone=is_alone):
            if isinstance(worker, Supervised) and self._pool:
                is_forked = not (is_alone or (task.host and task.host.one_process))
                worker.parents = self.parents if is_forked else None
            if is_alone:
                self._close_others(worker)
            job = task.plan.job(task)
            found = self._perform(task, job, worker)
        if isinstance(worker, Supervised) and self._is_in_doubt(task, found, worker):
            with self._turn(task, worker, alone=True):
                job = task.plan.job(task)
                found = self._confirmed(task, job, found, worker)
        with self._changed:
            self._ended[task] = job, found
            self._decide_in_order(task.plan)
            self._changed.notify_all()

    def _perform(self, task: Task, job: Job, worker: Worker) -> Findings:
        if self._stop.is_set():
            return Findings(error="interrupted", topic="interrupted")
        return perform(task, job, worker, self._observer)

    @contextlib.contextmanager
    def _turn(self, task: Task, worker: Worker, *, alone: bool) -> Iterator[None]:
        with self._changed:
            self._wanting_to_be_alone += alone
            self._changed.wait_for(
                lambda: not (self._running if alone else self._wanting_to_be_alone)
            )
            self._running[worker] = task
            if len(self._running) > 1:
                self._ran_beside_others.update(self._running.values())
        try:
            yield
        finally:
            with self._changed:
                del self._running[worker]
                self._wanting_to_be_alone -= alone
                self._changed.notify_all()

    def _is_in_doubt(self, task: Task, found: Findings, worker: Supervised) -> bool:
        """Whether what went wrong may be the doing of another child, or of a fork."""
        is_cut_off = self._stop.is_set() or found.stopped_by == "budget"
        if not (found.failures or (found.error and not is_cut_off)) or not self._pool:
            return False
        if not found.failures and (task.plan, found.error) in self._confirmed_errors:
            return False
        ruled_out = task.plan.blocked if found.failures else task.plan.without_running
        if task.plan.request.replay or ruled_out(task, task.plan.job(task)):
            return False
        has_company = worker.is_fork or any(each.key for each in self._pool if each is not worker)
        return task in self._ran_beside_others or (has_company and _may_be_a_clash(found))

    def _confirmed(self, task: Task, job: Job, found: Findings, worker: Supervised) -> Findings:
        """In a new interpreter, with no other at work: first the case, and else the whole law."""
        worker.parents = None
        if _may_be_a_clash(found):
            self._close_others(worker)
        if _may_be_a_clash(found) or worker.is_fork:
            worker.close()
        if found.failures:
            first = found.failures[0]
            budget = max(job.budget, _SECONDS_TO_CONFIRM)
            replay = replace(job, saved=[EarlierCase(first.case)], replay=True, budget=budget)
            again = self._perform(task, replay, worker)
            task.is_promising = False
            is_cut_off = self._stop.is_set() or again.stopped_by == "budget"
            if is_cut_off or any(same_fault(e.violation, first.violation) for e in again.failures):
                return found
            worker.close()
            self._close_others(worker)
        alone = self._perform(task, job, worker)
        if not (alone.failures or alone.error):
            cause = found.failures[0].violation.summary if found.failures else found.error
            alone.notes.append(f"{_ONLY_ALONE} ({cause.splitlines()[0]})")
            self._one_at_a_time.add(task.plan)
        self._confirmed_errors.add((task.plan, alone.error))
        return alone

    def _close_others(self, worker: Worker) -> None:
        for other in (each for each in self._pool if each is not worker):
            other.close()

    def _decide_in_order(self, plan: Plan) -> None:
        for task in (each for each in plan.tasks if each in self._ended and plan.is_next(each)):
            job, found = self._ended.pop(task)
            blocked = plan.blocked(task, job)
            if not blocked and plan.has_assumed_wrongly(task, job) and not self._stop.is_set():
                self._waiting[task], task.is_promising = None, False
                continue
            del self._undecided[task]
            if verdict := plan.finish(task, blocked or found):
                self._observer.decided(verdict)
            if all(self._keys[each] != self._keys[task] for each in self._undecided):
                self.parents.close(self._keys[task])


def _may_be_a_clash(found: Findings) -> bool:
    """An idle child can cause these too, by holding a port, a lock or memory."""
    return not found.failures or found.failures[0].violation.kind in ("raised", *FATAL_KINDS)
