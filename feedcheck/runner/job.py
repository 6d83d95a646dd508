"""One law on one subject on one host: the unit that a process is given."""

from typing import Any

from msgspec import Struct

from feedcheck.core import Host
from feedcheck.core.subject import ANY_KIND, Known
from feedcheck.runner.results import Result, Status

NO_BUDGET = "the budget ran out before this law's first case. Raise --budget."


class EarlierCase(Struct):
    """A saved case, with the kind of violation that it showed."""

    case: Any
    kind: str
    description: list[str]


class Job(Struct, kw_only=True):
    contract: str
    law: str
    subject: str
    address: str | None
    options: dict[str, Any]
    # None in the caller's own process, which is whatever it is.
    host: Host | None
    seed: int
    generated: int
    essential: int
    seconds: float
    timeout: float
    budget: float
    known: list[Known]
    broken: list[Known]
    saved: list[EarlierCase]
    replay: bool = False
    # Cases that have killed a process in a way that is declared, and are not run again.
    avoid: list[Any] = []

    def result(self, status: Status, reason: str = "", **fields: Any) -> Result:
        return Result(
            subject=self.subject,
            law=self.law,
            status=status,
            reason=reason,
            options=self.options,
            host=self.host.name if self.host else "",
            **fields,
        )

    def declared(self, law: str, kind: str, description: list[str]) -> Known | None:
        """The known failure that covers this violation, if there is one."""
        for known in self.known:
            if known.law == law and known.kind in (kind, ANY_KIND) and known.covers(description):
                return known
        return None
