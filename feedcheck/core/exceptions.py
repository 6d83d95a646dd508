"""The ways in which a law can end, other than by holding."""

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
    """One element of a timeline."""

    text: str
    mark: Mark = ""
    # Words that point at it.
    note: str = ""


class Row(Struct, frozen=True):
    """One line of a timeline: what one life of a pipeline, or one rank, yielded."""

    label: str
    cells: list[Cell]
    # The column of its first cell.
    start: int = 0


class Evidence(Struct):
    """A violation as data."""

    kind: str
    summary: str
    rows: list[Row] = []
    details: list[str] = []
    stack: list[str] = []
    output: str = ""
    # For the kind `raised`: the name of the exception's class.
    exception: str = ""
    # The name of the law's table in advice.toml, if the law could tell what went wrong.
    cause: str = ""


class Outcome(Exception):
    """Raised by a law or its helpers, so never mistaken for an exception of the subject."""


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
    """The law says nothing about this case; the search goes on.

    With `skips_law`, the other cases can still fail the law but are too few to pass it.
    `unavailable` is as for `Skip`.
    """

    def __init__(self, reason: str, *, skips_law: bool = False, unavailable: bool = False) -> None:
        super().__init__(reason)
        self.skips_law = skips_law
        self.unavailable = unavailable


class Refused(SetAside):
    """The subject gave nothing to judge on this case. If it never does, that is an error."""


class FactoryRefused(Refused):
    """The factory did not build a loader for this case's arguments."""


class NothingCompared(Refused):
    """The law held on this case, but only because there was nothing to compare."""


class Outdated(Refused):
    """The case was saved for a subject that took other arguments."""


class Skip(Outcome):
    """The law does not apply to this subject.

    With `unavailable`, it would if this machine had something more. `--strict` refuses that.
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
    """The exception's type and message, of bounded length, even if its `__str__` is broken."""
    try:
        message = str(error).strip()
    except Exception:
        message = "(its message cannot be printed)"
    if len(message) > _MESSAGE_LIMIT:
        message = message[:_MESSAGE_LIMIT] + " ..."
    text = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return " ".join([text, *map(str, getattr(error, "__notes__", ()))])


def subject_stack(frames: Iterable[tuple[str, int | None, str]]) -> list[str]:
    """The innermost of these (file, line, function) frames that are not the engine's own."""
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
    """Explain an exception from a step that no law judges, such as an import or a build."""
    message = "\n".join([f"{what}: {exception_text(error)}", *stack_of(error)])
    if isinstance(error, ModuleNotFoundError) and error.name:
        return MissingModule(message, error.name)
    return CannotJudge(message, topic=topic)
