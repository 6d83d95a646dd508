"""Running single cases of a law, and adding how each ended to the findings."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from feedcheck.core import CannotJudge, Contract, Law, SetAside, Subject, Violation
from feedcheck.core.child_main import forget_output, recent_output
from feedcheck.core.exceptions import Evidence, NothingCompared, Outcome, Outdated, Refused
from feedcheck.core.known_failures import Known, matching
from feedcheck.core.phrases import shortened
from feedcheck.runner.assignment import Assignment
from feedcheck.runner.results import Failure
from feedcheck.runner.status import Findings

_REASONS_KEPT = 5
_TRIES, _TRY_SECONDS = 20, 1.0


def repeated_tries() -> Iterator[None]:
    """Yield once for each try of a case: up to 20 times, and for about a second.

    A subject that has a race, or that shuffles without a seed, fails on only some tries.
    """
    # The first try may have to import modules, so the time starts when it ends.
    yield
    patience = time.monotonic() + _TRY_SECONDS
    for _ in range(_TRIES - 1):
        if time.monotonic() > patience:
            return
        yield


def plain(case: Any) -> Any:
    """Return a case as the JSON data that would be read back from its saved file."""
    return json.loads(json.dumps(msgspec.to_builtins(case)))


def same_fault(one: Evidence, other: Evidence) -> bool:
    return (one.kind, one.exception) == (other.kind, other.exception)


class CaseRunner:
    """Runs cases of one law on one subject, and keeps the findings."""

    def __init__(self, assignment: Assignment, contract: Contract, subject: Subject[Any]) -> None:
        self.assignment = assignment
        self.law = contract.law(assignment.law)
        self.subject = subject
        self.found = assignment.so_far or Findings(coverage=subject.coverage)
        subject.coverage = self.found.coverage
        self.found.relied_on = subject.relied_on = [*self.found.relied_on, *subject.relied_on]
        # The smallest case so far that shows the first failure, with its violation.
        self.failed: tuple[Any, Violation] | None = None
        # The required cases that passed and could have shown a fault. The control reruns them.
        self.telling: list[Any] = []
        self.outdated = ""
        self._contract = contract

    def run(self, case: Any) -> None:
        if self.assignment.avoid and plain(case) in self.assignment.avoid:
            return
        with self.recording(case):
            self.subject.judge(self.law.check, case)
            self._count()
            if not self.failed and self.subject.can_tell(case):
                self.found.coverage.telling += 1
                if not self.found.complete:
                    self.telling.append(case)

    @contextlib.contextmanager
    def recording(self, case: Any) -> Iterator[None]:
        """Catch the way in which the block ends, and record it as the outcome of this case."""
        forget_output()
        self.subject.announce(case)
        try:
            yield
        except SetAside as aside:
            self._put_aside(aside)
        except Violation as violation:
            violation.evidence.output = violation.evidence.output or recent_output()
            self._record_violation(case, violation)
        except CannotJudge as error:
            if not self.failed:
                # These blocks can be nested, and the innermost case is the one to name.
                if not hasattr(error, "__notes__"):
                    error.add_note("on the case  " + "\n".join(self.subject.describe(case)))
                raise

    def run_control(self) -> None:
        """Sabotage the subject, and check that the law then fails on a required case."""
        found, subject = self.found, self.subject
        found.coverage.control = subject.control
        for case in self.telling:
            found.control = "missed"
            if self.assignment.replay or not subject.control or self._notices_sabotage(case):
                found.control = "caught"
                return

    def name_failing_prerequisite(self) -> None:
        """Say so in the failure if a prerequisite also fails on this case.

        Each law has its own cases, so it can find a fault that the prerequisite's search missed.
        """
        assert self.failed
        case, violation = self.failed
        for prerequisite, relied_on in self._prerequisite_cases(case):
            with contextlib.suppress(Outcome, msgspec.ValidationError):
                if self._violation_of(prerequisite, relied_on):
                    violation.evidence.details.append(
                        f"{prerequisite.id}, which this law relies on, fails here too. "
                        "Fix that first."
                    )
                    return

    def declared(self, law: str, kind: str, exception: str, case: Any) -> Known | None:
        """Return the known failure of `law` that covers this violation, if there is one.

        Its `when` pattern may match the case as either the running law or `law` describes it.
        """
        subject, trial = self.subject, self.subject.trial
        try:
            for told_by in dict.fromkeys([trial.law, law]):
                subject.trial = dataclasses.replace(trial, law=told_by)
                if known := matching(
                    self.assignment.known, law, kind, exception, subject.summary(case)
                ):
                    return known
        finally:
            subject.trial = trial
        return None

    def _notices_sabotage(self, case: Any) -> bool:
        self.subject.announce(case)
        with self.subject.sabotage():
            return self._violation_of(self.law, case) is not None

    def _count(self) -> None:
        if not self.failed:
            self.found.judged += 1
            if not self.found.complete:
                self.found.coverage.required += 1

    def _put_aside(self, aside: SetAside) -> None:
        found, reason = self.found, shortened(str(aside), 300)
        if isinstance(aside, Outdated):
            self.outdated = reason
        if not found.complete and isinstance(aside, Refused):
            found.refusal = found.refusal or reason
        elif not found.complete:
            found.exemption = found.exemption or reason
            found.wants = "something" if aside.unavailable else found.wants
        if aside.skips_law:
            found.skip, found.wants = reason, "something" if aside.unavailable else ""
        if self.failed or isinstance(aside, NothingCompared):
            return
        reason = reason.partition(":")[0] if isinstance(aside, Refused) else reason
        if reason not in found.set_aside and len(found.set_aside) >= _REASONS_KEPT:
            reason = "other reasons"
        found.set_aside[reason] = found.set_aside.get(reason, 0) + 1

    def _record_violation(self, case: Any, violation: Violation) -> None:
        evidence, failures = violation.evidence, self.found.failures
        failure = Failure(
            evidence, plain(case), self.subject.describe(case), self.assignment.host_name
        )
        if known := self.declared(self.law.id, evidence.kind, evidence.exception, case):
            self._count()
            self.found.excuse(known, failure)
        elif other := self._other_law_known_to_fail(case):
            self._put_aside(SetAside(f"blocked by the known failure of {other}"))
        elif not failures or same_fault(failures[0].violation, evidence):
            self._count()
            self.failed, failures[:1] = (case, violation), [failure]
        elif not any(same_fault(each.violation, evidence) for each in failures):
            failures.append(failure)

    def _other_law_known_to_fail(self, case: Any) -> str | None:
        """Return another law whose known failure shows on this case too, and so explains it.

        A law is tried several times if its known failure covers the case, since it may be a race.
        """
        if not (declared := {known.law for known in self.assignment.known}):
            return None
        overlaps = self.law.cases.overlaps(self.subject, case)
        others = [
            *self._prerequisite_cases(case),
            *((self._contract.law(id), c) for id, c in overlaps),
        ]
        others = [(law, each) for law, each in others if law.id in declared]
        for _ in repeated_tries():
            for law, each in others:
                own = msgspec.convert(plain(each), law.case_type)
                found = self._violation_of(law, own)
                if found and self.declared(law.id, found.kind, found.exception, own):
                    return law.id
            others = [(law, each) for law, each in others if not self.subject.holds(law.id, case)]
        return None

    def _prerequisite_cases(self, case: Any) -> Iterator[tuple[Law, Any]]:
        """Yield each prerequisite law, with each of its cases that `case` relies on."""
        for prerequisite in self._contract.premises(self.law):
            with contextlib.suppress(SetAside, Violation):
                yield from (
                    (prerequisite, each) for each in self.law.cases.premises(self.subject, case)
                )

    def _violation_of(self, law: Law, case: Any) -> Evidence | None:
        try:
            self.subject.judge(law.check, msgspec.convert(plain(case), law.case_type))
        except Violation as violation:
            return violation.evidence
        except SetAside:
            pass
        return None
