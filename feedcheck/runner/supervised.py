"""A worker that runs assignments in a child process, and survives its crashes and hangs."""

import functools
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Host, Skip, Violation, builds
from feedcheck.core.addresses import Address
from feedcheck.core.child_main import PROJECT_VARIABLE
from feedcheck.core.child_process import Child, wait_for_news
from feedcheck.core.exceptions import Evidence, Outcome
from feedcheck.core.known_failures import CaseSummary, Known, matching
from feedcheck.runner import law_runner
from feedcheck.runner.assignment import Assignment
from feedcheck.runner.case_runner import plain, same_fault
from feedcheck.runner.results import Failure
from feedcheck.runner.settings import Settings, find_contract
from feedcheck.runner.status import Findings
from feedcheck.runner.warm_parents import WarmParents

# Each known crash or hang costs a new process, so the search goes on past only this many.
_MOST_KNOWN_CRASHES = 3
# A child stops by itself when the budget ends, unless it is in the middle of a call.
_BUDGET_GRACE_SECONDS = 1.0
_LEAKS = (
    "your loaders leave so many files open that even a new process cannot finish the next case. "
    "Give the loader a close() method, or raise `ulimit -n`."
)


class _CutOff(CannotJudge):
    """The run was interrupted, or its budget ended, during a call."""


class _ChildRun(NamedTuple):
    """What one child process found before its search ended."""

    found: Findings
    # The case that crashed or hung the child, if that was the only failure.
    fatal_case: CaseSummary | None = None


class _Restarts:
    """What the earlier child processes of one search have left for its final findings."""

    def __init__(self) -> None:
        self.excused: list[tuple[Known, Failure]] = []
        self.hung_between_calls = False


def pool_key(address: Address | str | None, host: Host | None) -> str:
    """Return a key that is equal for assignments that can share a child process.

    Files in different folders get different keys, because their module names may clash.
    """
    where = Address.parse(str(address))
    return f"{os.path.dirname(where.place) if where.is_file else where.place} {host!r}"


class Supervised:
    """Runs one assignment at a time, and reuses its child while the pool key stays the same."""

    in_process = False

    def __init__(self, settings: Settings, stop: threading.Event) -> None:
        self._settings = settings
        self._stop = stop
        self._child: Child | None = None
        self._deadline = math.inf
        self.key = ""
        # If this is set, the next child is forked from a parent that has imported the subject.
        self.parents: WarmParents | None = None

    @property
    def is_fork(self) -> bool:
        return bool(self._child and self._child.is_fork)

    def run(self, assignment: Assignment, on_update: Callable[[Findings], None]) -> Findings:
        """Search for a failure. If the child ends early, go on in a new one where that helps."""
        assignment, restarts = replace(assignment, avoid=[]), _Restarts()
        self._deadline = time.monotonic() + assignment.budget
        last = self._run_in_child(assignment, on_update)
        while self._prepare_restart(assignment, last, restarts):
            last = self._run_in_child(assignment, on_update)
        found = last.found
        for known, failure in restarts.excused:
            found.judged += 1
            found.excuse(known, failure)
        if restarts.hung_between_calls:
            found.notes.append(
                "the process hung between two calls into your code, and was restarted"
            )
        return found

    def call(
        self,
        function: Callable[[Assignment], Any],
        assignment: Assignment,
        on_update: Callable[[Findings], None] = lambda _: None,
    ) -> Any:
        """Call `function(assignment)` in the child, and return its value or raise its error."""
        return self._call(self._child_for(assignment), function, assignment, on_update)

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self.key = None, ""

    def _prepare_restart(
        self, assignment: Assignment, last: _ChildRun, restarts: _Restarts
    ) -> bool:
        """Return whether a new child can get further than the last, and update its assignment."""
        found, child = last.found, self._child
        if found.unloadable:
            return False
        if found.handed_over_at is not None:
            if assignment.so_far and assignment.so_far.handed_over_at == found.handed_over_at:
                found.error = _LEAKS
                return False
            assignment.so_far = found
            self.close()
            return True
        if found.error and child and child.ending == "hung":
            build, call = child.activity.build, child.activity.call
            if build and not assignment.replay:
                return builds.sets_aside(build, call, assignment.hung_builds)
            if call or restarts.hung_between_calls:
                return False
            # This hang is not the subject's fault. TensorFlow can hang as it frees an iterator.
            restarts.hung_between_calls = True
            return True
        return self._skips_known_crash(assignment, last, restarts)

    def _skips_known_crash(
        self, assignment: Assignment, last: _ChildRun, restarts: _Restarts
    ) -> bool:
        """If a known failure ended the child, leave its case out and return whether to go on."""
        found, case = last
        known = case and self._declared(assignment, found.failures[0].violation, case)
        if not known:
            return False
        failure = found.failures.pop()
        if known.law == assignment.law:
            restarts.excused.append((known, failure))
        assignment.avoid.append(failure.case)
        if len(assignment.avoid) <= _MOST_KNOWN_CRASHES and not assignment.replay:
            return True
        found.skip, found.stopped_by = f"blocked by the known failure of {known.law}", "limit"
        found.notes.append(
            "the search ended early, because a known failure kept ending the process"
        )
        return False

    def _declared(
        self, assignment: Assignment, crash: Evidence, fatal: CaseSummary
    ) -> Known | None:
        """Return the known failure that covers a crash or a hang.

        A prerequisite's known failure counts if that law also ends the process on this case.
        """
        if known := matching(assignment.known, assignment.law, crash.kind, "", fatal):
            return known
        contract = find_contract(assignment.contract)
        for prerequisite in contract.premises(contract.law(assignment.law)):
            if known := matching(assignment.known, prerequisite.id, crash.kind, "", fatal):
                case = plain(fatal.case)
                if fields := getattr(prerequisite.case_type, "__struct_fields__", None):
                    case = {name: value for name, value in case.items() if name in fields}
                replay = replace(assignment.replaying(case), law=prerequisite.id)
                if self._run_in_child(replay, lambda _: None).fatal_case:
                    return known
        return None

    def _run_in_child(
        self, assignment: Assignment, on_update: Callable[[Findings], None]
    ) -> _ChildRun:
        assignment = replace(assignment, budget=self._deadline - time.monotonic())
        try:
            return _ChildRun(self.call(law_runner.judge_by_address, assignment, on_update))
        except Outcome as outcome:
            return self._salvage(assignment, outcome)

    def _salvage(self, assignment: Assignment, outcome: Outcome) -> _ChildRun:
        """Put together the findings of a child that did not return any, from its last update."""
        child = self._child
        if child is None or isinstance(outcome, Skip):
            return _ChildRun(law_runner.note_ending(Findings(), outcome))
        found: Findings = child.latest_update or Findings()
        case: CaseSummary | None = child.activity.case
        was_shrinking = bool(found.failures)
        if was_shrinking:
            found.notes.append(f"the search for a smaller failing case was cut short: {outcome}")
        if isinstance(outcome, Violation) and case:
            crash = outcome.evidence
            is_new = not any(same_fault(each.violation, crash) for each in found.failures)
            if is_new and not (was_shrinking and self._declared(assignment, crash, case)):
                failure = Failure(crash, plain(case.case), case.description, assignment.host_name)
                found.failures.append(failure)
            return _ChildRun(found, None if was_shrinking else case)
        if isinstance(outcome, _CutOff) and not self._stop.is_set():
            found.stopped_by = "budget"
        elif case and not isinstance(outcome, _CutOff):
            outcome.add_note("on the case  " + "\n".join(case.description))
        found.unloadable = case is None
        return _ChildRun(law_runner.note_ending(found, outcome))

    def _call(
        self,
        child: Child,
        function: Callable[[Assignment], Any],
        assignment: Assignment,
        on_update: Callable[[Findings], None] = lambda _: None,
    ) -> Any:
        child.start(assignment.timeout, function, assignment)
        deadline = time.monotonic() + assignment.budget + _BUDGET_GRACE_SECONDS
        while not child.done:
            wait_for_news([child])
            if child.latest_update:
                on_update(child.latest_update)
            if not child.done and (self._stop.is_set() or time.monotonic() > deadline):
                during = f" during {child.activity.call}" if child.activity.call else ""
                child.close()
                if self._stop.is_set():
                    raise _CutOff("the run was interrupted", topic="interrupted")
                raise _CutOff(f"the budget ran out{during}. Raise --budget.")
        if child.error:
            raise child.error
        return child.value

    def _child_for(self, assignment: Assignment) -> Child:
        key = pool_key(assignment.address, assignment.host)
        child = self._child
        if child is None or not child.alive or key != self.key or child.has_leaked_files():
            self.close()
            host = assignment.host or Host()
            # A fixed hash seed makes verdicts repeatable. Laws about other processes change it.
            hash_seed = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "1")}
            environment = {
                PROJECT_VARIABLE: str(self._settings.root),
                **hash_seed,
                **self._settings.environment,
                **host.environment,
            }
            start = functools.partial(Child, environment, private_network=host.private_network)

            def warm_up(first: Child) -> bool:
                # If the import fails, `_salvage` reads the cause from this child.
                self._child = first
                is_safe = bool(self._call(first, law_runner.warm_up, assignment))
                self._child = None
                return is_safe

            self.key = key
            self._child = self.parents.child(key, start, warm_up) if self.parents else start()
        assert self._child
        return self._child
