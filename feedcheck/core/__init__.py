"""The classes that a contract is written with. This package knows no contract or framework."""

from feedcheck.core.calls import calling
from feedcheck.core.exceptions import CannotJudge, SetAside, Skip, TurnedOff, Violation
from feedcheck.core.laws import Cases, Contract, Host, Law, law
from feedcheck.core.subject import Subject

__all__ = [
    "CannotJudge",
    "Cases",
    "Contract",
    "Host",
    "Law",
    "SetAside",
    "Skip",
    "Subject",
    "TurnedOff",
    "Violation",
    "calling",
    "law",
]
