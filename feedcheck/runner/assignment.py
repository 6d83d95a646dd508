"""Everything that a process needs in order to test one law, on one subject and one host."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from feedcheck.core import Host
from feedcheck.core.known_failures import Known
from feedcheck.runner.status import Findings

NO_BUDGET = "the budget ran out before this law's required cases had run. Raise --budget."


class EarlierCase(Struct):
    """A saved case, with the kind of failure that it showed."""

    case: Any
    kind: str = ""
    exception: str = ""
    file: str = ""
    # The address in the file, if it differs from the assignment's. It may name another subject.
    subject: str | None = None


class Assignment(Struct, kw_only=True):
    """The message that asks a process to test one law."""

    contract: str
    law: str
    subject: str
    address: str | None
    options: dict[str, Any]
    # The host is None when the law runs in the caller's own process.
    host: Host | None
    # How many processes the whole run may keep busy at once.
    jobs: int = 1
    # Assignments with the same id are for one subject in one run, and may share a cache.
    plan: str
    seed: int
    # These three limit the cases that run after the required ones.
    generated: int
    seconds: float
    tries_fresh_records: bool = False
    timeout: float
    # The seconds that are left of the subject's budget, and this law's share of them.
    budget: float
    share: float
    known: list[Known]
    # The laws that this law cannot rely on: they failed, are known to fail, or are left out.
    broken: list[Known]
    saved: list[EarlierCase]
    # Whether to run only the saved cases.
    replay: bool = False
    # Cases to leave out, because a known failure crashes or hangs the process on them.
    avoid: list[Any] = []
    # Factory calls that hung and must not be made again. See core/builds.py.
    hung_builds: dict[int, str] = {}
    # What an earlier process found before it ran short of file descriptors.
    so_far: Findings | None = None
    # Whether to look for a file that the subject writes outside its temporary folder.
    watches_writes: bool = False

    @property
    def host_name(self) -> str:
        return self.host.name if self.host else ""

    def replaying(self, case: Any) -> "Assignment":
        """Return a copy of this assignment that runs only the given case."""
        return replace(self, saved=[EarlierCase(case)], replay=True)
