"""The rules that turn what a search found into a law's status."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from feedcheck.core.exceptions import Topic
from feedcheck.core.known_failures import CaseSummary, Known, matching
from feedcheck.core.subject import Coverage
from feedcheck.runner.results import (
    WORST_FIRST,
    Failure,
    Result,
    Sighting,
    SkipCause,
    Status,
    StoppedBy,
)


class Findings(Struct, kw_only=True):
    """What is known so far about one law, on one subject and host."""

    judged: int = 0
    # The first failure is the one that is shrunk.
    failures: list[Failure] = []
    known: list[Sighting] = []
    stale: list[Known] = []
    set_aside: dict[str, int] = {}
    # Why the factory first rejected a required case.
    refusal: str = ""
    # Why the law first did not apply to a required case.
    exemption: str = ""
    # Why the law cannot be judged.
    error: str = ""
    # Why the law was skipped.
    skip: str = ""
    # What this machine lacks, if that caused the skip. "runtime" is one that an option asked for.
    wants: Literal["", "something", "runtime"] = ""
    skip_cause: SkipCause = ""
    topic: Topic = ""
    # Whether the error is that the subject cannot be imported.
    unloadable: bool = False
    # Whether every required case ran.
    complete: bool = False
    # Whether the law failed on the sabotaged subject. It is "untried" until a required case that
    # could have shown a fault has passed.
    control: Literal["untried", "missed", "caught"] = "untried"
    stopped_by: StoppedBy = "cases"
    coverage: Coverage = field(default_factory=Coverage)
    hung_builds: dict[int, str] = {}
    # The other laws that this law asked about, through `Subject.holds`.
    relied_on: list[str] = []
    # A file outside its temporary folder that the subject wrote, if the assignment asked for one.
    shared_file: str = ""
    # How many required cases the process finished before it ran short of file descriptors.
    handed_over_at: int | None = None
    notes: list[str] = []
    versions: dict[str, str] = {}

    def excuse(self, known: Known, failure: Failure) -> None:
        """Count a case under the known failure that covers it."""
        for seen in self.known:
            if seen.declared == known:
                seen.cases += 1
                return
        self.known.append(
            Sighting(known, failure.violation, failure.case, failure.description, failure.host)
        )


class Policy(Struct, frozen=True):
    """The caller's choices about which findings count as errors."""

    strict: bool = False
    # In a survey the user did not choose the options, so a missing runtime is only a skip.
    survey: bool = False
    # The failure that a replay looks for. Any other failure is then an error.
    expected: Known | None = None


def decide(found: Findings, policy: Policy) -> tuple[Status, str]:
    """Return a law's status, and the reason for it."""
    if found.failures:
        return _failed(found.failures[0], policy.expected)
    if found.error:
        return "error", found.error
    status, reason = _without_failure(found)
    if status == "skipped" and found.wants == "runtime" and not policy.survey:
        return "error", reason
    if policy.strict and status == "skipped" and found.wants:
        return "error", f"--strict does not accept this skip: {reason}"
    if policy.strict and status == "known" and not found.complete:
        return (
            "error",
            "--strict: known failures ended the search before every required case had run",
        )
    if policy.strict and status != "error" and found.stale:
        known = found.stale[0]
        return "error", f"--strict: the known failure ({known.reason}) is gone. Remove it."
    return status, reason


def _failed(failure: Failure, expected: Known | None) -> tuple[Status, str]:
    found, case = failure.violation, CaseSummary(failure.case, failure.description)
    if not expected or matching([expected], expected.law, found.kind, found.exception, case):
        return "fail", ""
    wanted = f"{expected.kind} {expected.exception or ''}".strip()
    heading = f"another failure than the recorded one ({wanted}): {found.summary}"
    return "error", "\n".join([heading, *found.details])


def _without_failure(found: Findings) -> tuple[Status, str]:
    if found.known:
        return "known", "; ".join(dict.fromkeys(seen.declared.reason for seen in found.known))
    if found.skip:
        return "skipped", found.skip
    if not found.complete:
        return "error", "the search ended before its required cases had run"
    if found.control == "caught":
        return "pass", ""
    if found.control == "missed":
        return "error", (
            "the cases cannot tell your code from broken code: the law still held when feedcheck "
            f"broke it on purpose ({found.coverage.control}).\nMake the batches differ from one "
            "another, and keep each loader's position in that loader, not in a class, a module or "
            "a file."
        )
    if found.exemption:
        return "skipped", found.exemption
    if found.refusal:
        return "error", f"no case was judged: {found.refusal}"
    if found.judged:
        return (
            "error",
            "no required case could have shown a fault: your code yields too little data",
        )
    return "skipped", "the law has no case that applies to this subject"


def topic_of(found: Findings) -> Topic:
    """Return the topic of the error in these findings, which chooses its link to the manual."""
    if found.stopped_by == "budget":
        return "time"
    if found.error:
        return found.topic or ("import" if found.unloadable else "")
    return "cases" if found.complete and not (found.skip or found.known or found.stale) else ""


def result_of(found: Findings, policy: Policy, subject: str, law: str, host: str = "") -> Result:
    status, reason = decide(found, policy)
    result = Result(
        subject=subject,
        law=law,
        status=status,
        reason=reason,
        skip_cause=found.skip_cause if status == "skipped" else "",
        error_is_by_policy=status == "error" and decide(found, Policy(survey=True))[0] != "error",
        host=host,
        cases=found.judged,
        complete=found.complete and status != "skipped",
        stopped_by=found.stopped_by,
        coverage=found.coverage
        if found.control == "caught"
        else replace(found.coverage, control=""),
        set_aside=found.set_aside,
        known=found.known,
        stale=found.stale,
        notes=list(found.notes),
        versions=found.versions,
    )
    for call in found.hung_builds.values():
        result.notes.append(f"there was no answer from {call}, so those cases were not judged")
    if status in ("fail", "known"):
        shown = found.failures[0] if status == "fail" else found.known[0]
        result.violation, result.case = shown.violation, shown.case
        result.description, result.other_failures = shown.description, found.failures[1:]
    if status == "known" and sum(seen.cases for seen in found.known) >= found.judged:
        result.notes.append("every case showed a known failure, so the law checked nothing else")
    return result


def as_main_law(result: Result) -> Result:
    """Turn the skip of a main law into an error, unless an option or a failure caused it."""
    if result.status != "skipped" or result.skip_cause:
        return result
    reason = (
        f"{result.reason}\n{result.law} answers the contract's main question, so the run cannot "
        "pass without it. To leave it out on purpose, name the other laws with --law."
    )
    return replace(result, status="error", reason=reason, error_is_by_policy=True)


def across_hosts(results: Sequence[Result]) -> Result:
    """Combine a law's results on several hosts: the worst status, with the totals of all."""
    worst = min(results, key=lambda result: WORST_FIRST.index(result.status))
    known = [sighting for result in results for sighting in result.known]
    stale = [each for result in results for each in result.stale]
    stale = [each for index, each in enumerate(stale) if each not in stale[:index]]
    others = [
        f"{result.status} on {result.host}" + (f": {result.reason}" if result.reason else "")
        for result in results
        if result.host and (result.status, result.reason) != (worst.status, worst.reason)
    ]
    errors = [result for result in results if result.status == "error"]
    stops = [result.stopped_by for result in (worst, *results) if result.stopped_by != "cases"]
    return replace(
        worst,
        host="" if worst.status == "pass" else worst.host,
        error_is_by_policy=worst.error_is_by_policy and all(e.error_is_by_policy for e in errors),
        hosts=list(dict.fromkeys(result.host for result in results if result.host)),
        cases=sum(result.cases for result in results),
        complete=all(result.complete for result in results),
        stopped_by=stops[0] if stops else "cases",
        coverage=together([result.coverage for result in results]),
        set_aside=dict(sum((Counter(result.set_aside) for result in results), Counter[str]())),
        known=known,
        stale=[each for each in stale if all(each != seen.declared for seen in known)],
        notes=list(dict.fromkeys([note for result in results for note in result.notes] + others)),
        versions={name: v for result in results for name, v in result.versions.items()},
        seconds=round(sum(result.seconds for result in results), 3),
    )


def together(parts: Sequence[Coverage]) -> Coverage:
    """Combine the coverage of several hosts, or of several laws."""
    values: dict[str, list[str]] = {}
    for name, judged in (item for part in parts for item in part.values.items()):
        values[name] = list(dict.fromkeys([*values.get(name, ()), *judged]))
    furthest: dict[str, int] = {}
    for name, size in (item for part in parts for item in part.furthest.items()):
        furthest[name] = max(furthest.get(name, 0), size)
    return Coverage(
        required=sum(part.required for part in parts),
        telling=sum(part.telling for part in parts),
        control="; ".join(dict.fromkeys(part.control for part in parts if part.control)),
        longest_stream=max((part.longest_stream for part in parts), default=0),
        epochs=sorted({epoch for part in parts for epoch in part.epochs}),
        values=values,
        not_reached=list(dict.fromkeys(what for part in parts for what in part.not_reached)),
        furthest=furthest,
    )
