"""The exceptions by which a law fails, is skipped or cannot be judged."""

import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

FATAL_KINDS = ("crashed", "hung")
KINDS = ("lost", "repeated", "reordered", "changed", "extra", "raised", *FATAL_KINDS)

Mark = Literal["", "before", "cut", "gap", "lost", "repeated", "reordered", "changed"]
# What an error is about. runner/advice.toml gives each its section of the troubleshooting page.
Topic = Literal[
    "",
    "time",
    "import",
    "saving",
    "parameter",
    "records",
    "cases",
    "ending",
    "saved-case",
    "factory",
    "flaky",
    "interrupted",
]

_MESSAGE_LIMIT = 600
_FRAMES_SHOWN = 5
_PACKAGE = Path(__file__).parents[1]
_ENGINE_FOLDERS = (
    *(str(_PACKAGE / name) + "/" for name in ("core", "runner", "suites", "toolkit")),
    str(Path(sysconfig.get_path("stdlib"), "importlib")),
    "<frozen ",
)


class Cell(Struct, frozen=True):
    """One entry in a row of a failure's timeline, usually a batch."""

    text: str
    mark: Mark = ""
    # A remark that is printed under the cell, with an arrow.
    note: str = ""


class Row(Struct, frozen=True):
    """One row of a failure's timeline, which shows what one loader or one rank yielded."""

    label: str
    cells: list[Cell]
    # The column of its first cell.
    start: int = 0


class Evidence(Struct):
    """Everything that a report shows about a violation, as plain data."""

    kind: str
    summary: str
    rows: list[Row] = []
    details: list[str] = []
    stack: list[str] = []
    output: str = ""
    # The name of the exception's class, if the kind is `raised`.
    exception: str = ""
    # The name of the law's table in advice.toml, if the law could tell what went wrong.
    cause: str = ""


class Outcome(Exception):
    """The base of feedcheck's own exceptions, which are never blamed on the subject."""


class Violation(Outcome):
    """A case broke a law.

    `cause` names the table in the contract's advice.toml that explains this failure. Without it,
    the table for `kind` is used, or else the law's `any` table.
    """

    def __init__(
        self,
        kind: str,
        summary: str,
        details: Iterable[str] = (),
        rows: Iterable[Row] = (),
        stack: Iterable[str] = (),
        *,
        cause: str = "",
    ) -> None:
        super().__init__(kind, summary)
        self.evidence = Evidence(kind, summary, list(rows), list(details), list(stack), cause=cause)

    @property
    def kind(self) -> str:
        return self.evidence.kind

    def __str__(self) -> str:
        return "\n".join([self.evidence.summary, *self.evidence.details])


class SetAside(Outcome):
    """The law cannot judge this case, so the search goes on with the next.

    With `skips_law`, the law is skipped unless another case fails it. `unavailable` has the same
    meaning as in `Skip`.
    """

    def __init__(self, reason: str, *, skips_law: bool = False, unavailable: bool = False) -> None:
        super().__init__(reason)
        self.skips_law = skips_law
        self.unavailable = unavailable


class Refused(SetAside):
    """The subject gave no data on this case. If that happens on every case, it is an error."""


class FactoryRefused(Refused):
    """The factory did not build a loader for this case's arguments."""


class NothingCompared(Refused):
    """The law held on this case, but only because there was nothing to compare."""


class Outdated(Refused):
    """A saved case no longer fits, because the factory's parameters have changed."""


class Skip(Outcome):
    """The law does not apply to this subject.

    With `unavailable`, the cause is something that this machine lacks, such as a framework or a
    device. `--strict` turns such a skip into an error.
    """

    def __init__(self, *reason: object, unavailable: bool = False) -> None:
        super().__init__(*reason)
        self.unavailable = unavailable


class TurnedOff(Skip):
    """An option that the user set turns the law off. Even a main law may be skipped for that."""


class NoRuntime(Skip):
    """The distributed runtime that an option asks for cannot start."""


class CannotJudge(Outcome):
    """The subject or the input is unusable. The message names the cause and the fix."""

    topic: Topic = ""

    def __init__(self, *message: object, topic: Topic = "") -> None:
        super().__init__(*message)
        self.topic = topic or self.topic


class MissingModule(CannotJudge):
    """A module that the subject or the contract needs is not installed."""

    def __init__(self, message: str, module: str) -> None:
        super().__init__(message, module, topic="import")
        self.module = module

    def __str__(self) -> str:
        return str(self.args[0])


def exception_text(error: BaseException) -> str:
    """Return an exception's type and shortened message, even if its `__str__` raises."""
    try:
        message = str(error).strip()
    except Exception:
        message = "(its message cannot be printed)"
    if len(message) > _MESSAGE_LIMIT:
        message = message[:_MESSAGE_LIMIT] + " ..."
    text = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return " ".join([text, *map(str, getattr(error, "__notes__", ()))])


def subject_stack(frames: Iterable[tuple[str, int | None, str]]) -> list[str]:
    """Format the (file, line, function) frames that are not feedcheck's, dropping middle ones."""
    lines = [
        f"{file}:{line} in {function}"
        for file, line, function in frames
        if not file.startswith(_ENGINE_FOLDERS)
    ]
    if len(lines) <= _FRAMES_SHOWN + 1:
        return lines
    return [lines[0], "...", *lines[1 - _FRAMES_SHOWN :]]


def stack_of(error: BaseException) -> list[str]:
    walk = traceback.walk_tb(error.__traceback__)
    return subject_stack((f.f_code.co_filename, line, f.f_code.co_name) for f, line in walk)


def cannot_judge(what: str, error: BaseException, topic: Topic = "") -> CannotJudge:
    """Turn an exception from an import or a build into an error, with the subject's stack."""
    message = "\n".join([f"{what}: {exception_text(error)}", *stack_of(error)])
    if isinstance(error, ModuleNotFoundError) and error.name:
        return MissingModule(message, error.name)
    return CannotJudge(message, topic=topic)
