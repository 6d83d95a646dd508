"""Running jobs in a child process, which is reused for as long as it suits them."""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Host, Skip, Violation
from feedcheck.core.addresses import Address
from feedcheck.core.child_main import PROJECT_VARIABLE
from feedcheck.core.child_process import Child, wait_for_news
from feedcheck.core.outcomes import Outcome
from feedcheck.core.subject import Known
from feedcheck.runner import job_runner
from feedcheck.runner.case_runner import as_known
from feedcheck.runner.job import EarlierCase, Job
from feedcheck.runner.results import Result, Sighting
from feedcheck.runner.settings import Settings, find_contract

# Each declared crash or hang costs a new process, so the search goes on past only so many.
_RESTARTS = 3
# A child stops by itself when the budget ends, unless it is in the middle of a case.
_BUDGET_GRACE_SECONDS = 1.0


class Unloadable(Outcome):
    """The subject cannot be imported, so none of its laws can be judged on this host."""

    def __init__(self, result: Result) -> None:
        self.result = result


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

    def run(self, job: Job, on_update: Callable[[Result], None]) -> Result:
        """Search, and start again without each case that ends the process in a declared way."""
        job = replace(job, avoid=[])
        self._deadline = time.monotonic() + job.budget
        sightings: dict[Known, Sighting] = {}
        while True:
            result, fatal = self._attempt(job, on_update)
            if result.status == "error" and self._hung_between_calls():
                # No fault of the subject's: TensorFlow, for one, can hang in freeing an iterator.
                result, fatal = self._attempt(job, on_update)
                result.notes.append("the first try hung between two calls, and was started again")
            known = self._declared(job, result) if fatal else None
            if known is None or result.violation is None:
                break
            if known.law == job.law:
                seen = Sighting(
                    known, result.violation, result.case, result.description, result.host
                )
                sightings.setdefault(known, seen)
            job.avoid.append(result.case)
            if len(job.avoid) > _RESTARTS or job.replay:
                reason = f"blocked by the known failure of {known.law}"
                notes = ["the search ended early: each known failure ends a process"]
                result = job.result("skipped", reason, notes=notes)
                break
        result.known[:0] = sightings.values()
        return as_known(result) if sightings and result.status not in ("fail", "error") else result

    def _hung_between_calls(self) -> bool:
        child = self._child
        return bool(child and child.ending == "hung" and not child.activity.call)

    def _declared(self, job: Job, result: Result) -> Known | None:
        """The known failure of this law, or of a premise that dies on the same case too."""
        assert result.violation is not None
        kind = result.violation.kind
        if known := job.declared(job.law, kind, result.description):
            return known
        contract = find_contract(job.contract)
        for premise in contract.premises(contract.law(job.law)):
            if known := job.declared(premise.id, kind, result.description):
                fields = getattr(premise.case_type, "__struct_fields__", None)
                case = (
                    {k: v for k, v in result.case.items() if k in fields} if fields else result.case
                )
                alone = replace(
                    job, law=premise.id, saved=[EarlierCase(case, kind, [])], replay=True
                )
                if self._attempt(alone, lambda _: None)[1]:
                    return known
        return None

    def call(
        self,
        function: Callable[[Job], Any],
        job: Job,
        on_update: Callable[[Result], None] = lambda _: None,
    ) -> Any:
        child = self._child_for(job)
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
                    raise _CutOff("interrupted")
                raise _CutOff(f"the budget ran out{during}. Raise --budget.")
        if child.error:
            raise child.error
        return child.value

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self.key = None, ""

    def _attempt(self, job: Job, on_update: Callable[[Result], None]) -> tuple[Result, bool]:
        """The result, and whether it is a violation that ended the process."""
        job = replace(job, budget=self._deadline - time.monotonic())
        try:
            result: Result = self.call(job_runner.judge_by_address, job, on_update)
        except Outcome as outcome:
            return self._salvage(job, outcome)
        assert self._child is not None
        if result.status == "fail" and result.violation:
            result.violation.output = result.violation.output or self._child.output
        return result, False

    def _salvage(self, job: Job, outcome: Outcome) -> tuple[Result, bool]:
        child = self._child
        if child is None or isinstance(outcome, Skip):
            return job_runner.unjudged(job, outcome), False
        so_far: Result = child.latest_update or job.result("error")
        if so_far.status == "fail":
            so_far.notes.append(f"shrinking was cut short: {outcome}")
            return so_far, False
        announced = child.activity.case
        if isinstance(outcome, Violation) and announced:
            failed = replace(so_far, status="fail", reason="", violation=outcome.evidence)
            failed.case, failed.description = announced
            failed.cases += 1
            return failed, True
        if announced and not isinstance(outcome, _CutOff):
            outcome.add_note("on the case  " + "\n".join(announced[1]))
        result = replace(job_runner.unjudged(job, outcome), cases=so_far.cases)
        if not announced:
            raise Unloadable(result)
        return result, False

    def _child_for(self, job: Job) -> Child:
        key = pool_key(job.address, job.host)
        if self._child is None or not self._child.alive or key != self.key:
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
            self._child = Child(environment, private_network=host.private_network)
            self.key = key
        return self._child
