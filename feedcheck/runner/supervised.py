"""Running jobs in a child process, which is reused for as long as it suits them."""

import functools
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Host, Skip, Violation, builds
from feedcheck.core.addresses import Address
from feedcheck.core.child_main import PROJECT_VARIABLE
from feedcheck.core.child_process import Child, wait_for_news
from feedcheck.core.exceptions import Evidence, Outcome
from feedcheck.core.known_failures import CaseSummary, Known, matching
from feedcheck.runner import job_runner
from feedcheck.runner.case_runner import plain, same_fault
from feedcheck.runner.job import EarlierCase, Job
from feedcheck.runner.results import Failure
from feedcheck.runner.settings import Settings, find_contract
from feedcheck.runner.status import Findings
from feedcheck.runner.warm_parents import WarmParents

# Each declared crash or hang costs a new process, so the search goes on past only so many.
_RESTARTS = 3
# A child stops by itself when the budget ends, unless it is in the middle of a case.
_BUDGET_GRACE_SECONDS = 1.0
_LEAKS = (
    "pipelines leave so many files open that not even a new process gets through the next case. "
    "Give the loader a close(), or raise `ulimit -n`."
)


class _Unloadable(Outcome):
    """The subject cannot be imported, so none of its laws can be judged on this host."""

    def __init__(self, found: Findings) -> None:
        self.found = found


class _CutOff(CannotJudge):
    """The run was interrupted, or its budget ended, during a call."""


def pool_key(address: Address | str | None, host: Host | None) -> str:
    """Jobs with one key can share a child. Files in different folders can clash by name."""
    where = Address.parse(str(address))
    return f"{os.path.dirname(where.place) if where.is_file else where.place} {host!r}"


class Supervised:
    """Runs one job at a time."""

    in_process = False

    def __init__(self, settings: Settings, stop: threading.Event) -> None:
        self._settings = settings
        self._stop = stop
        self._child: Child | None = None
        self._deadline = math.inf
        self.key = ""
        # Set to have the next child forked, where that is safe.
        self.parents: WarmParents | None = None

    @property
    def is_fork(self) -> bool:
        return bool(self._child and self._child.is_fork)

    def run(self, job: Job, on_update: Callable[[Findings], None]) -> Findings:
        try:
            return self._search(job, on_update)
        except _Unloadable as unloadable:
            return replace(unloadable.found, unloadable=True)

    def _search(self, job: Job, on_update: Callable[[Findings], None]) -> Findings:
        """Search, and start again without each case that ends the process in a declared way."""
        job = replace(job, avoid=[])
        self._deadline = time.monotonic() + job.budget
        excused: list[tuple[Known, Failure]] = []
        while True:
            found, fatal = self._attempt(job, on_update)
            if found.handed_over_at is not None:
                if job.so_far and job.so_far.handed_over_at == found.handed_over_at:
                    found.error = _LEAKS
                    break
                job.so_far = found
                self.close()
                continue
            hung_in = self._hung_in() if found.error else None
            if hung_in and not job.replay and builds.sets_aside(hung_in, job.hung_builds):
                continue
            if hung_in == "":
                # No fault of the subject's: TensorFlow, for one, can hang in freeing an iterator.
                found, fatal = self._attempt(job, on_update)
                found.notes.append("the first try hung between two calls, and was started again")
            known = fatal and self._declared(job, found.failures[0].violation, fatal)
            if not known:
                break
            failure = found.failures.pop()
            if known.law == job.law:
                excused.append((known, failure))
            job.avoid.append(failure.case)
            if len(job.avoid) > _RESTARTS or job.replay:
                found.skip, found.stopped_by = (
                    f"blocked by the known failure of {known.law}",
                    "limit",
                )
                found.notes.append("the search ended early: each known failure ends a process")
                break
        for known, failure in excused:
            found.judged += 1
            found.excuse(known, failure)
        return found

    def _hung_in(self) -> str | None:
        """The call in which the child has hung: empty if that was between two."""
        child = self._child
        return child.activity.call if child and child.ending == "hung" else None

    def _declared(self, job: Job, ending: Evidence, fatal: CaseSummary) -> Known | None:
        """The known failure of this law, or of a premise that dies on the same case too."""
        if known := matching(job.known, job.law, ending.kind, "", fatal):
            return known
        contract = find_contract(job.contract)
        for premise in contract.premises(contract.law(job.law)):
            if known := matching(job.known, premise.id, ending.kind, "", fatal):
                case = plain(fatal.case)
                if fields := getattr(premise.case_type, "__struct_fields__", None):
                    case = {name: value for name, value in case.items() if name in fields}
                alone = replace(job, law=premise.id, saved=[EarlierCase(case)], replay=True)
                if self._attempt(alone, lambda _: None)[1]:
                    return known
        return None

    def call(
        self,
        function: Callable[[Job], Any],
        job: Job,
        on_update: Callable[[Findings], None] = lambda _: None,
    ) -> Any:
        return self._call(self._child_for(job), function, job, on_update)

    def _call(
        self,
        child: Child,
        function: Callable[[Job], Any],
        job: Job,
        on_update: Callable[[Findings], None] = lambda _: None,
    ) -> Any:
        child.start(job.timeout, function, job)
        deadline = time.monotonic() + job.budget + _BUDGET_GRACE_SECONDS
        while not child.done:
            wait_for_news([child])
            if child.latest_update:
                on_update(child.latest_update)
            if not child.done and (self._stop.is_set() or time.monotonic() > deadline):
                during = f" during {child.activity.call}" if child.activity.call else ""
                child.close()
                if self._stop.is_set():
                    raise _CutOff("interrupted", topic="interrupted")
                raise _CutOff(f"the budget ran out{during}. Raise --budget.")
        if child.error:
            raise child.error
        return child.value

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self.key = None, ""

    def _attempt(
        self, job: Job, on_update: Callable[[Findings], None]
    ) -> tuple[Findings, CaseSummary | None]:
        """The findings, and the case if their only violation is that it ended the process."""
        job = replace(job, budget=self._deadline - time.monotonic())
        try:
            return self.call(job_runner.judge_by_address, job, on_update), None
        except Outcome as outcome:
            return self._salvage(job, outcome)

    def _salvage(self, job: Job, outcome: Outcome) -> tuple[Findings, CaseSummary | None]:
        child = self._child
        if child is None or isinstance(outcome, Skip):
            return job_runner.note_ending(Findings(), outcome), None
        found: Findings = child.latest_update or Findings()
        case: CaseSummary | None = child.activity.case
        was_shrinking = bool(found.failures)
        if was_shrinking:
            found.notes.append(f"shrinking was cut short: {outcome}")
        if isinstance(outcome, Violation) and case:
            ending = outcome.evidence
            is_new = not any(same_fault(each.violation, ending) for each in found.failures)
            if is_new and not (was_shrinking and self._declared(job, ending, case)):
                failure = Failure(ending, plain(case.case), case.description, job.host_name)
                found.failures.append(failure)
            return found, None if was_shrinking else case
        if isinstance(outcome, _CutOff) and not self._stop.is_set():
            found.stopped_by = "budget"
        elif case and not isinstance(outcome, _CutOff):
            outcome.add_note("on the case  " + "\n".join(case.description))
        job_runner.note_ending(found, outcome)
        if not case:
            raise _Unloadable(found)
        return found, None

    def _child_for(self, job: Job) -> Child:
        key = pool_key(job.address, job.host)
        child = self._child
        if child is None or not child.alive or key != self.key or child.has_leaked_files():
            self.close()
            host = job.host or Host()
            # A fixed hash seed keeps verdicts repeatable; the laws about processes vary it.
            hash_seed = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "1")}
            environment = {
                PROJECT_VARIABLE: str(self._settings.root),
                **hash_seed,
                **self._settings.environment,
                **host.environment,
            }
            start = functools.partial(Child, environment, private_network=host.private_network)

            def warm_up(first: Child) -> bool:
                self._child = first  # which explains an import that fails
                is_safe = bool(self._call(first, job_runner.warm_up, job))
                self._child = None
                return is_safe

            self.key = key
            self._child = self.parents.child(key, start, warm_up) if self.parents else start()
        assert self._child
        return self._child
