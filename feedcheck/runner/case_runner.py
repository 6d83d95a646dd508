"""Running single cases of a law, and keeping count of how they ended."""

import contextlib
import json
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Contract, Law, SetAside, Subject, Violation
from feedcheck.core.messages import shortened
from feedcheck.core.outcomes import Outcome, Refused, Vacuous
from feedcheck.core.subject import Known
from feedcheck.runner.job import Job
from feedcheck.runner.results import Result, Sighting

_REASONS_KEPT = 5
_TRIES, _TRY_SECONDS = 20, 1.0


class Failure(NamedTuple):
    case: Any
    violation: Violation


def repeated_tries() -> Iterator[None]:
    """A subject may race, or shuffle without a seed, and then a fault shows only on some runs."""
    yield  # the first may pay for imports, so time counts from its end
    patience = time.monotonic() + _TRY_SECONDS
    for _ in range(_TRIES - 1):
        if time.monotonic() > patience:
            return
        yield


def plain(case: Any) -> Any:
    """A case exactly as it comes back from its file."""
    return json.loads(json.dumps(msgspec.to_builtins(case)))


class Tally:
    """What is known about one law on one subject so far."""

    def __init__(self, job: Job, contract: Contract, subject: Subject[Any]) -> None:
        self.job = job
        self.law = contract.law(job.law)
        self.subject = subject
        self.judged = 0
        self.attempted = 0
        self.failure: Failure | None = None
        self.stale: list[Known] = []
        self.sightings: dict[Known, Sighting] = {}
        self._set_aside: Counter[str] = Counter()
        self._refusal: str | None = None
        self._exemption: str | None = None
        self._doubt: str | None = None
        self._premises = contract.premises(self.law)
        declared = {known.law for known in job.known}
        self._known_premises = [each for each in self._premises if each.id in declared]

    def run(self, case: Any) -> None:
        """Judge one case. Only a violation that nobody has declared is left in `failure`."""
        if self.job.avoid and plain(case) in self.job.avoid:
            return
        with self.recording(case):
            self.subject.judge(self.law.check, case)
            self.judged += self.failure is None

    @contextlib.contextmanager
    def recording(self, case: Any) -> Iterator[None]:
        """Put whatever happens in the block down to this case."""
        self.attempted += 1
        self.subject.announce(case)
        try:
            yield
        except SetAside as aside:
            self._put_aside(aside)
        except Violation as violation:
            self._weigh(case, violation)
        except CannotJudge as error:
            if self.failure is None:
                if not hasattr(error, "__notes__"):  # a sweep's block holds those of its cases
                    error.add_note("on the case  " + "\n".join(self.subject.describe(case)))
                raise

    def name_broken_premise(self, failure: Failure) -> None:
        """Each law draws its own cases, so it can meet a fault that its premise's search missed."""
        for premise in self._premises:
            with contextlib.suppress(Outcome, msgspec.ValidationError):
                if any(self._violations_of(premise, failure.case)):
                    failure.violation.evidence.details.append(
                        f"{premise.id}, which this law relies on, fails here too. Fix that first."
                    )
                    return

    def result(self) -> Result:
        result = self.job.result(
            "pass",
            cases=self.judged,
            set_aside=dict(self._set_aside),
            known=list(self.sightings.values()),
            stale=[known for known in self.stale if known not in self.sightings],
            notes=list(self.subject.notes.values())
            if self.failure or self.job.replay
            else self.subject.remarks(),
        )
        if self.failure:
            case, violation = self.failure
            return replace(
                result,
                status="fail",
                violation=violation.evidence,
                case=plain(case),
                description=self.subject.describe(case),
            )
        if self.sightings:
            return as_known(result)
        if self._doubt:
            return replace(result, status="skipped", reason=self._doubt)
        if self.judged:
            return result
        if self._exemption:
            return replace(result, status="skipped", reason=self._exemption)
        if self._refusal:
            return replace(result, status="error", reason=f"no case was judged: {self._refusal}")
        return replace(result, status="skipped", reason="no case applies to this subject")

    def _put_aside(self, aside: SetAside) -> None:
        reason = shortened(str(aside), 300)
        if isinstance(aside, Refused):
            self._refusal = self._refusal or reason
            if isinstance(aside, Vacuous):
                return
            reason = reason.partition(":")[0]
        else:
            self._exemption = self._exemption or reason
        if aside.skips_law:
            self._doubt = reason
        if reason not in self._set_aside and len(self._set_aside) >= _REASONS_KEPT:
            reason = "other reasons"
        self._set_aside[reason] += self.failure is None

    def _weigh(self, case: Any, violation: Violation) -> None:
        description = self.subject.describe(case)
        if known := self.job.declared(self.law.id, violation.kind, description):
            self.judged += self.failure is None
            host = self.job.host.name if self.job.host else ""
            sighting = Sighting(known, violation.evidence, plain(case), description, host)
            self.sightings.setdefault(known, sighting)
        elif premise := self._premise_known_to_fail(case):
            self._put_aside(SetAside(f"blocked by the known failure of {premise}"))
        else:
            self.judged += self.failure is None
            self.failure = Failure(case, violation)

    def _premise_known_to_fail(self, case: Any) -> str | None:
        """Where a declaration covers the case, the premise gets more tries: it may be a race."""
        premises = self._known_premises
        for _ in repeated_tries():
            for premise in premises:
                for violation, relied_on in self._violations_of(premise, case):
                    description = self.subject.describe(relied_on)
                    if self.job.declared(premise.id, violation.kind, description):
                        return premise.id
            premises = [each for each in premises if not self.subject.holds(each.id, case)]
        return None

    def _violations_of(self, premise: Law, case: Any) -> Iterator[tuple[Violation, Any]]:
        """How a premise fails on those of its own cases that `case` relies on."""
        for each in self.law.cases.premises(self.subject, case):
            relied_on = msgspec.convert(plain(each), premise.case_type)
            try:
                self.subject.judge(premise.check, relied_on)
            except SetAside:
                continue
            except Violation as violation:
                yield violation, relied_on


def as_known(result: Result) -> Result:
    """A result whose only violations are its declared ones."""
    first = result.known[0]
    reasons = dict.fromkeys(sighting.declared.reason for sighting in result.known)
    return replace(
        result,
        status="known",
        reason="; ".join(reasons),
        violation=first.violation,
        case=first.case,
        description=first.description,
    )
