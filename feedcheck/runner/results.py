"""The report: the one result that every front end presents."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from feedcheck.core.outcomes import Evidence
from feedcheck.core.subject import Known

Status = Literal["pass", "fail", "known", "skipped", "error"]

# A host that was skipped outranks one that passed: the law has not been shown to hold.
WORST_FIRST: tuple[Status, ...] = ("fail", "error", "known", "skipped", "pass")


class Sighting(Struct):
    """A declared violation, as it was first met."""

    declared: Known
    violation: Evidence
    case: Any
    description: list[str]
    host: str = ""
    saved_as: str | None = None


class Result(Struct, kw_only=True):
    """The verdict on one law for one subject."""

    subject: str
    law: str
    status: Status
    statement: str = ""
    # Why the law was skipped, could not be judged, or is known to fail.
    reason: str = ""
    violation: Evidence | None = None
    case: Any = None
    description: list[str] = []
    saved_as: str | None = None
    # The host of the violation or the reason, and all hosts that were tried.
    host: str = ""
    hosts: list[str] = []
    cases: int = 0
    set_aside: dict[str, int] = {}
    known: list[Sighting] = []
    stale: list[Known] = []
    notes: list[str] = []
    options: dict[str, Any] = {}
    versions: dict[str, str] = {}
    seconds: float = 0.0


class Report(Struct, kw_only=True):
    """Everything that one run found."""

    format: Literal[1] = 1
    results: list[Result]
    seed: int
    profile: str
    versions: dict[str, str] = {}
    started: str = ""
    seconds: float = 0.0
    interrupted: bool = False

    @property
    def exit_code(self) -> int:
        """0 if a law was judged and nothing failed or erred, 1 if a law failed, else 2."""
        statuses = {result.status for result in self.results}
        if "fail" in statuses:
            return 1
        judged = bool(statuses & {"pass", "known"})
        return 0 if judged and "error" not in statuses and not self.interrupted else 2

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


def merged(results: Sequence[Result]) -> Result:
    """One result for a law that ran on several hosts: the worst, with the totals of all."""
    worst = min(results, key=lambda result: WORST_FIRST.index(result.status))
    known = [sighting for result in results for sighting in result.known]
    stale = {each: None for result in results for each in result.stale}
    set_aside: dict[str, int] = {}
    for result in results:
        for reason, number in result.set_aside.items():
            set_aside[reason] = set_aside.get(reason, 0) + number
    others = [
        f"{result.status} on {result.host}" + (f": {result.reason}" if result.reason else "")
        for result in results
        if result.host and (result.status, result.reason) != (worst.status, worst.reason)
    ]
    return replace(
        worst,
        host="" if worst.status == "pass" else worst.host,
        hosts=list(dict.fromkeys(result.host for result in results if result.host)),
        cases=sum(result.cases for result in results),
        set_aside=set_aside,
        known=known,
        stale=[each for each in stale if all(each != seen.declared for seen in known)],
        notes=list(dict.fromkeys([note for result in results for note in result.notes] + others)),
        versions={name: v for result in results for name, v in result.versions.items()},
        seconds=round(sum(result.seconds for result in results), 3),
    )
