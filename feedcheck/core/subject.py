"""`Subject`, which wraps the code under test for a law."""

import contextlib
import inspect
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from feedcheck.core.calls import activity
from feedcheck.core.exceptions import CannotJudge, Evidence, SetAside, Violation
from feedcheck.core.known_failures import CaseSummary, Known, may_show
from feedcheck.core.phrases import shortened

Options = TypeVar("Options")
T = TypeVar("T")


def signature_of(target: Any) -> inspect.Signature:
    """Return a signature without evaluating annotations, which Python 3.14 does by default."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(target, annotation_format=Format.FORWARDREF)
    return inspect.signature(target)


class Coverage(Struct):
    """How far a law was tested, and what it did not check."""

    # The number of required cases that were judged.
    required: int = 0
    # The number of cases that passed and had enough data to show a fault.
    telling: int = 0
    # How the subject was broken on purpose, if the law caught that.
    control: str = ""
    # The most batches that one loader yielded.
    longest_stream: int = 0
    # The epochs that were tested, counted from 0.
    epochs: list[int] = []
    # For each parameter that lists its values, the values that were judged.
    values: dict[str, list[str]] = {}
    not_reached: list[str] = []
    # For each dimension of the search, such as records or restarts, the largest size tried.
    furthest: dict[str, int] = {}


@dataclass(frozen=True)
class Trial:
    """The settings under which one law is tested on one subject."""

    law: str = ""
    seed: int = 0
    # The address from which another process can import the subject. A closure has none.
    address: str | None = None
    # The name of this process's host. It is None in the caller's own process.
    host: str | None = None
    timeout: float = 60.0
    seconds: float = 30.0
    # How many processes the run may keep at work at once.
    jobs: int = 1
    # When the budget ends, on the clock of `time.monotonic`.
    deadline: float = float("inf")
    # The laws that have failed on this subject, are known to fail, or are left out.
    broken: Sequence[Known] = ()
    # Whether loaders leave so many files open that one process can build only a few.
    leaks_files: bool = False
    # The law's statement and its function.
    statement: str = ""
    check: Callable[[Any, Any], None] | None = None
    # A cache that all of this subject's laws share while they run in the same process.
    shared: dict[Any, Any] = field(default_factory=dict)


class Subject(Generic[Options]):
    """The user's function and options. A contract subclasses this to add ways of calling it."""

    # Describes how `sabotage` breaks the subject. If this is set, a law can pass only if it fails
    # on the sabotaged subject.
    control = ""

    def __init__(self, target: Any, options: Options, trial: Trial) -> None:
        self.target = target
        self.options = options
        self.trial = trial
        self.notes: dict[str, str] = {}
        self.coverage = Coverage()
        self.sabotaged = False
        # The laws that `holds` was asked about.
        self.relied_on: list[str] = []
        self._setup_failure: tuple[Callable[[], Any], Evidence] | None = None
        self.prepare()

    def prepare(self) -> None:
        """Override this to check the subject's signature, and to set up what every case needs."""

    def judge(self, check: Callable[[Any, Any], None], case: Any) -> None:
        """Run a law on one case. A contract overrides this to clean up or to diagnose."""
        check(self, case)

    def can_tell(self, case: Any) -> bool:
        """Return whether the case that has just passed had enough data to show a fault."""
        return True

    @contextlib.contextmanager
    def sabotage(self) -> Iterator[None]:
        """Set `sabotaged` in this block. The subclass then breaks the subject as `control` says."""
        self.sabotaged = True
        try:
            yield
        finally:
            self.sabotaged = False

    def probe(self, read: Callable[[], T]) -> T | None:
        """Call `read` to size or choose cases. Return None if the subject fails in it."""
        try:
            return read()
        except Violation as violation:
            self.doubt(violation, read)
            return None

    def doubt(self, violation: Violation, read: Callable[[], Any]) -> None:
        """Remember a failure that happened during set-up. Calling `read` must try it again."""
        self._setup_failure = self._setup_failure or (read, violation.evidence)

    def settle_doubt(self) -> None:
        """Raise an error if the subject failed during set-up and works now: it may be flaky."""
        if not self._setup_failure:
            return
        read, first = self._setup_failure
        # If the failure is still there, the subject is not flaky, and another law will report it.
        with contextlib.suppress(Violation):
            with contextlib.suppress(SetAside):
                read()
            advice = "It may have a race, or rely on a cache that its first use fills."
            heading = f"your code failed once, but worked when it was tried again: {first.summary}"
            raise CannotJudge(
                "\n".join([heading, *first.details, *first.stack, advice]), topic="flaky"
            )

    def updated(self, case: Any) -> Sequence[Any]:
        """Adapt a saved case to the subject's current parameters. This may give several cases."""
        return [case]

    def facts(self, case: Any) -> dict[str, Any]:
        """Return extra fields, beyond the case's own, that a known failure's `where` can match."""
        return {}

    def describe(self, case: Any) -> list[str]:
        """Return the lines that show a case in a report. Known failures match them with `when`."""
        data = msgspec.to_builtins(case)
        if not isinstance(data, dict):
            return [shortened(repr(data), 300)]
        return ["  ".join(f"{key}={shortened(repr(value), 200)}" for key, value in data.items())]

    def script(self, law: str, case: Any) -> str:
        """Return a program that shows the failure of `law` on `case` without feedcheck."""
        raise CannotJudge(f"{law} has no standalone script. Share the saved case instead.")

    def announce(self, case: Any) -> None:
        """Tell the supervisor which case is about to run, in case it never returns."""
        activity.announce_case(self.summary(case))

    def summary(self, case: Any) -> CaseSummary:
        data = msgspec.to_builtins(case)
        # A saved case leaves out the fields that have their defaults.
        names = [name for name in getattr(case, "__struct_fields__", ()) if name not in data]
        defaults = {name: getattr(case, name) for name in names if isinstance(data, dict)}
        return CaseSummary(
            data, self.describe(case), msgspec.to_builtins(defaults) | self.facts(case)
        )

    def note(self, topic: str, text: str) -> None:
        """Add a note to the law's result. It replaces any earlier note on the same topic."""
        self.notes[topic] = text

    def not_reached(self, what: str) -> None:
        """Record something that the law could not check. It is shown as a limit of the pass."""
        if what not in self.coverage.not_reached:
            self.coverage.not_reached.append(what)

    def remarks(self) -> list[str]:
        """Return the notes to show beside a law that did not fail."""
        return list(self.notes.values())

    def holds(self, law: str, case: Any) -> bool:
        """Return False if another law has failed, is left out, or is known to fail here."""
        if law not in self.relied_on:
            self.relied_on.append(law)
        failures = [known for known in self.trial.broken if known.law == law]
        return not (failures and may_show(failures, law, self.summary(case)))

    def seconds_left(self) -> float:
        """Return the time left for extra cases. It is unlimited while required cases run."""
        return activity.stop_at - time.monotonic()

    def over_budget(self) -> bool:
        return time.monotonic() > self.trial.deadline

    def require_arguments(self, *names: str) -> None:
        """Raise an error unless the subject can be called with these positional arguments."""
        wanted = f"it must be callable as fn({', '.join(names)})"
        if not callable(self.target):
            raise CannotJudge(f"the subject is a {type(self.target).__name__}: {wanted}.")
        try:
            signature = signature_of(self.target)
        # Some builtins have no signature to check.
        except ValueError:
            return
        try:
            signature.bind(*names)
        except TypeError as error:
            raise CannotJudge(f"the subject takes {signature}, but {wanted}: {error}.") from None
