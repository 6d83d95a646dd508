"""The first pass of a run: workers take tasks from one queue, and run them side by side.

The order of the tasks only saves time. second_pass.py runs whatever this pass leaves open.
"""

import contextlib
import threading
from collections.abc import Sequence

from feedcheck.runner.plan import Plan, Task
from feedcheck.runner.second_pass import is_loud
from feedcheck.runner.status import Findings
from feedcheck.runner.supervised import Supervised, pool_key
from feedcheck.runner.warm_parents import WarmParents
from feedcheck.runner.workers import Dispatcher, Observer, Worker


class _NoLongerNeeded(Exception):
    """Stops a running task, because a law that it needs has failed in the meantime."""


class FirstPass:
    """The queue of tasks. Each worker calls `work` on a thread of its own."""

    def __init__(
        self,
        plans: Sequence[Plan],
        workers: Sequence[Worker],
        observer: Observer,
        stop: threading.Event,
    ) -> None:
        self.parents = WarmParents()
        self._keys = {t: pool_key(p.request.address, t.host) for p in plans for t in p.tasks}
        self._workers, self._observer, self._stop = workers, observer, stop
        self._changed = threading.Condition()
        self._waiting = dict.fromkeys(self._keys)
        self._running: set[Task] = set()
        self._ran_beside_others: set[Task] = set()
        # The running tasks whose required cases have passed.
        self._likely_to_pass: set[Task] = set()
        # For a host that wants one process for all of a subject's laws, the worker that has it.
        self._owners: dict[tuple[Plan, str], Worker] = {}

    def work(self, worker: Worker) -> None:
        """Run tasks on this worker until none is waiting."""
        with contextlib.closing(worker):
            try:
                while task := self._take(worker):
                    self._run(task, worker)
            except BaseException:
                with self._changed:
                    self._waiting.clear()
                raise

    def _take(self, worker: Worker) -> Task | None:
        with self._changed:
            while self._waiting:
                if task := self._best_for(worker):
                    del self._waiting[task]
                    self._running.add(task)
                    if len(self._running) > 1:
                        self._ran_beside_others |= self._running
                    if task.host and task.host.one_process:
                        self._owners[task.plan, self._keys[task]] = worker
                    return task
                self._changed.wait(0.05)
            return None

    def _best_for(self, worker: Worker) -> Task | None:
        """Return the next task that this worker may start, or None.

        Tasks that can reuse the worker's child process come first. Next come tasks whose pool key
        no running task has.
        """
        keys = self._keys
        busy = {keys[task] for task in self._running}
        for task in sorted(self._waiting, key=lambda t: (keys[t] != worker.key, keys[t] in busy)):
            if self._owners.get((task.plan, keys[task]), worker) is worker and self._is_due(task):
                return task
        return None

    def _is_due(self, task: Task) -> bool:
        """Hold a law back until the laws that it relies on have passed their required cases.

        Most faults show there, and running this law would then be wasted.
        """
        prerequisites = task.plan.request.contract.premises(task.law)
        awaited = {*(law.id for law in prerequisites), *task.law.after}
        for other in task.plan.tasks[: task.plan.tasks.index(task)]:
            is_open = other in self._waiting or other in self._running
            if other.law.id in awaited and is_open and other not in self._likely_to_pass:
                return False
        return True

    def _run(self, task: Task, worker: Worker) -> None:
        plan, key = task.plan, self._keys[task]
        found = self._findings(task, worker) if plan.is_worth_running(task) else None
        with self._changed:
            self._running.remove(task)
            if found:
                task.needs_confirming = self._may_be_caused_by_others(task, found, worker)
                plan.record(task, found)
            for result in plan.decide_ready_laws():
                self._observer.decided(result)
            if all(self._keys[each] != key for each in (*self._waiting, *self._running)):
                self.parents.close(key)
            self._changed.notify_all()

    def _findings(self, task: Task, worker: Worker) -> Findings | None:
        def on_update(so_far: Findings) -> None:
            if so_far.complete and not so_far.failures:
                self._likely_to_pass.add(task)
            else:
                self._likely_to_pass.discard(task)
            if task.plan.is_blocked(task.law):
                raise _NoLongerNeeded

        if len(self._workers) == 1:
            return Dispatcher(worker, self._observer, self._stop).run(task)
        if isinstance(worker, Supervised):
            worker.parents = None if task.host and task.host.one_process else self.parents
        try:
            return Dispatcher(worker, self._observer, self._stop).run(task, on_update)
        except _NoLongerNeeded:
            worker.close()
            return None

    def _may_be_caused_by_others(self, task: Task, found: Findings, worker: Worker) -> bool:
        """Return whether another child, or a fork, may explain the task's failure or error."""
        if len(self._workers) == 1 or task.plan.request.replay:
            return False
        is_cut_off = self._stop.is_set() or found.stopped_by == "budget"
        if not (found.failures or (found.error and not is_cut_off)):
            return False
        if task in self._ran_beside_others:
            return True
        # An idle child can still hold a port, a lock or memory.
        has_idle_neighbour = any(each.key for each in self._workers if each is not worker)
        is_fork = isinstance(worker, Supervised) and worker.is_fork
        return (has_idle_neighbour or is_fork) and is_loud(found)
