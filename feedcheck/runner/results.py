"""The report: the one result that every front end presents."""

from typing import Any, Literal

from msgspec import Struct, field

from feedcheck.core.exceptions import Evidence
from feedcheck.core.known_failures import Known
from feedcheck.core.subject import Coverage
from feedcheck.training_log.outline import RunOutline

Status = Literal["pass", "fail", "known", "skipped", "error"]
StoppedBy = Literal["cases", "time", "budget", "limit"]
# A law is skipped because it is opt-in, because an option turns it off, or because another law
# failed. The cause is empty if the law does not apply to the subject or cannot run here.
SkipCause = Literal["", "opt-in", "option", "blocked"]

# A host that was skipped outranks one that passed: the law has not been shown to hold.
WORST_FIRST: tuple[Status, ...] = ("fail", "error", "known", "skipped", "pass")


class Failure(Struct):
    """A violation, with the case that shows it."""

    violation: Evidence
    case: Any
    description: list[str]
    host: str = ""
    saved_as: str | None = None


class Sighting(Struct):
    """A declared violation as it was first met, and the number of cases that it excused."""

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
    # Faults of other kinds that were met on the way.
    other_failures: list[Failure] = []
    # The host of the violation or the reason, and all hosts that were tried.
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
    # For a failure: the catalogued bugs that it looks like.
    hints: list[str] = []
    # The likely cause and the usual fix, or for an error where to read on.
    advice: list[str] = []
    # In a shard: the laws whose failure, in another shard, blocks this one.
    needs: list[str] = []
    options: dict[str, Any] = {}
    versions: dict[str, str] = {}
    seconds: float = 0.0
    # On the first result of an audit: the run that it judged.
    run: RunOutline | None = None


class Shard(Struct, frozen=True):
    """Part `number` of `count`, from 1. `split` tells the parts of one run from another's."""

    number: int
    count: int
    split: str


class Report(Struct, kw_only=True):
    """Everything that one run found. It is true only if it passed."""

    format: Literal[1] = 1
    results: list[Result]
    seed: int
    profile: str
    versions: dict[str, str] = {}
    started: str = ""
    seconds: float = 0.0
    interrupted: bool = False
    # Its subjects are the bundled ones, of which only those that can run here are judged.
    survey: bool = False
    shard: Shard | None = None

    @property
    def unjudged_subjects(self) -> list[str]:
        """Those whose laws, of one contract, were all skipped."""
        skipped: dict[tuple[str, str], bool] = {}
        for result in self.results:
            key = (result.subject, result.law.partition(".")[0])
            skipped[key] = skipped.get(key, True) and result.status == "skipped"
        is_whole = not (self.survey or self.shard)
        return [subject for (subject, _), all_ in skipped.items() if all_ and is_whole]

    @property
    def exit_code(self) -> int:
        """0 if each subject was judged and nothing failed or erred, 1 if a law failed, else 2."""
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
