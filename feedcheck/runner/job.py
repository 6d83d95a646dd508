"""One law on one subject on one host: the unit that a process is given."""

from typing import Any

from msgspec import Struct

from feedcheck.core import Host
from feedcheck.core.known_failures import Known
from feedcheck.runner.status import Findings

NO_BUDGET = "the budget ran out before this law's required cases had run. Raise --budget."


class EarlierCase(Struct):
    """A saved case, with the violation that it showed."""

    case: Any
    kind: str = ""
    exception: str = ""
    file: str = ""
    # Its subject's address, if that is spelt otherwise than the job's. It may be another subject.
    subject: str | None = None


class Job(Struct, kw_only=True):
    contract: str
    law: str
    subject: str
    address: str | None
    options: dict[str, Any]
    # None in the caller's own process, which is whatever it is.
    host: Host | None
    # How many processes the whole run may keep at work at once.
    jobs: int = 1
    # Tells the jobs of one subject in one run, which may share what they find out.
    plan: str
    seed: int
    # The limits on the cases beyond the required ones.
    generated: int
    seconds: float
    tries_fresh_records: bool = False
    timeout: float
    # What is left of the subject's budget, and this law's share of that.
    budget: float
    share: float
    known: list[Known]
    broken: list[Known]
    saved: list[EarlierCase]
    replay: bool = False
    # Cases that have killed a process in a way that is declared, and are not run again.
    avoid: list[Any] = []
    # Calls of the factory that have hung, and are not made again.
    hung_builds: list[str] = []
    # What an earlier process found, before it ran short of file descriptors.
    so_far: Findings | None = None

    @property
    def host_name(self) -> str:
        return self.host.name if self.host else ""
