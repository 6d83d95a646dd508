"""The report and its results, which the command, pytest and every report format present."""

from typing import Any, Literal

from msgspec import Struct, field

from feedcheck.core.exceptions import Evidence
from feedcheck.core.known_failures import Known
from feedcheck.core.subject import Coverage
from feedcheck.training_log.outline import RunOutline

Status = Literal["pass", "fail", "known", "skipped", "error"]
StoppedBy = Literal["cases", "time", "budget", "limit"]
# A law is skipped because it is off by default, because an option turns it off, or because another
# law failed. The cause is empty if the law does not apply to the subject or cannot run here.
SkipCause = Literal["", "opt-in", "option", "blocked"]

# A skip ranks below a pass, because a law that was skipped has not been shown to hold.
WORST_FIRST: tuple[Status, ...] = ("fail", "error", "known", "skipped", "pass")


class Failure(Struct):
    """A violation of a law, with the case that shows it."""

    violation: Evidence
    case: Any
    description: list[str]
    host: str = ""
    saved_as: str | None = None


class Sighting(Struct):
    """The first case that showed a known failure, and the number of cases that showed it."""

    declared: Known
    violation: Evidence
    case: Any
    description: list[str]
    host: str = ""
    saved_as: str | None = None
    cases: int = 1


class Result(Struct, kw_only=True):
    """The verdict on one law for one subject."""

    subject: str
    law: str
    status: Status
    statement: str = ""
    # Whether a job that saves, dies and restarts relies on this law.
    needed_to_restart: bool = True
    # Why the law was skipped, could not be judged, or is known to fail.
    reason: str = ""
    skip_cause: SkipCause = ""
    violation: Evidence | None = None
    case: Any = None
    description: list[str] = []
    saved_as: str | None = None
    # Failures of other kinds that the search also found.
    other_failures: list[Failure] = []
    # The host that gave this status, and all the hosts that were tried.
    host: str = ""
    hosts: list[str] = []
    cases: int = 0
    # Whether every required case was judged, and what ended the search.
    complete: bool = False
    stopped_by: StoppedBy = "cases"
    coverage: Coverage = field(default_factory=Coverage)
    set_aside: dict[str, int] = {}
    known: list[Sighting] = []
    stale: list[Known] = []
    notes: list[str] = []
    # The catalogued bugs that this failure looks like.
    hints: list[str] = []
    # A failure's likely cause and usual fix, or an error's link to the manual.
    advice: list[str] = []
    # These three fields are for runner/blocking.py. The first lists the law's prerequisites.
    needs: list[str] = []
    # A law cannot be blocked if it is turned off, or if the user asked for it by name.
    can_be_blocked: bool = False
    # Whether the error is really a skip or a known failure that this run does not accept.
    error_is_by_policy: bool = False
    options: dict[str, Any] = {}
    versions: dict[str, str] = {}
    seconds: float = 0.0
    # The training run that was audited. Only the first result of an audit has it.
    run: RunOutline | None = None

    @property
    def contract(self) -> str:
        return self.law.partition(".")[0]


class Shard(Struct, frozen=True):
    """Part `number` of `count`, counted from 1. All parts of one run have the same `split`."""

    number: int
    count: int
    split: str


class Report(Struct, kw_only=True):
    """Everything that one run found. `bool(report)` is True only if the run passed."""

    format: Literal[1] = 1
    results: list[Result]
    seed: int
    profile: str
    versions: dict[str, str] = {}
    started: str = ""
    seconds: float = 0.0
    interrupted: bool = False
    # Whether the subjects are the bundled adapters, some of which may not be installed.
    survey: bool = False
    shard: Shard | None = None

    @property
    def unjudged_subjects(self) -> list[str]:
        """The subjects for which every law of a contract was skipped."""
        skipped: dict[tuple[str, str], bool] = {}
        for result in self.results:
            key = (result.subject, result.contract)
            skipped[key] = skipped.get(key, True) and result.status == "skipped"
        is_whole = not (self.survey or self.shard)
        return [subject for (subject, _), all_ in skipped.items() if all_ and is_whole]

    @property
    def exit_code(self) -> int:
        """1 if a law failed, 0 if every subject was judged with no error, and otherwise 2."""
        statuses = {result.status for result in self.results}
        if "fail" in statuses:
            return 1
        judged = bool(statuses & {"pass", "known"} or self.shard) and not self.unjudged_subjects
        return 0 if judged and "error" not in statuses and not self.interrupted else 2

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.passed
