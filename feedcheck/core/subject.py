"""The code under test, as a law sees it."""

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
    """From 3.14 on, Python evaluates annotations here, though some are only for type checkers."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(target, annotation_format=Format.FORWARDREF)
    return inspect.signature(target)


class Coverage(Struct):
    """What the cases of a law have shown, and what they have not."""

    # The number of cases that a pass needs, and of all judged cases that could show a fault.
    required: int = 0
    telling: int = 0
    # The sabotage that the required cases were seen to catch.
    control: str = ""
    # In elements. Epochs count from 0.
    longest_stream: int = 0
    epochs: list[int] = []
    # For each parameter that lists its values, those that were judged.
    values: dict[str, list[str]] = {}
    not_reached: list[str] = []
    # For each dimension of the search, such as records or restarts, the largest size tried.
    furthest: dict[str, int] = {}


@dataclass(frozen=True)
class Trial:
    """The circumstances in which one law is tried on one subject."""

    law: str = ""
    seed: int = 0
    # How another process can load the subject; None for a closure or a lambda.
    address: str | None = None
    # The name of the host that this process was started as; None in the caller's own process.
    host: str | None = None
    timeout: float = 60.0
    seconds: float = 30.0
    # How many processes the run may keep at work at once.
    jobs: int = 1
    # When the budget ends, on the clock of `time.monotonic`.
    deadline: float = float("inf")
    # Laws that have failed on this subject, or are declared to.
    broken: Sequence[Known] = ()
    # Whether pipelines leave so many files open that one process can build only a few.
    leaks_files: bool = False
    # The law's function.
    check: Callable[[Any, Any], None] | None = None
    # For what this subject's laws need not find out again, while one process runs them.
    shared: dict[Any, Any] = field(default_factory=dict)


class Subject(Generic[Options]):
    """The user's function, with the options in force. A contract extends it with its driver."""

    # The contract's control: how `sabotage` breaks the subject. No law passes without noticing.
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
        self._fault_in_doubt: tuple[Callable[[], Any], Evidence] | None = None
        self.prepare()

    def prepare(self) -> None:
        """Check the subject's shape and set up what every case needs."""

    def judge(self, check: Callable[[Any, Any], None], case: Any) -> None:
        """Run a law on one case. A contract overrides this to clean up or to diagnose."""
        check(self, case)

    def can_tell(self, case: Any) -> bool:
        """Whether the case that has just held could have shown a fault."""
        return True

    @contextlib.contextmanager
    def sabotage(self) -> Iterator[None]:
        """Break the subject in the block, as `control` says. A driver reads `sabotaged`."""
        self.sabotaged = True
        try:
            yield
        finally:
            self.sabotaged = False

    def probe(self, read: Callable[[], T]) -> T | None:
        """A read that only sizes cases. None if the subject fails in it, for the law to show."""
        try:
            return read()
        except Violation as violation:
            self.doubt(violation, read)
            return None

    def doubt(self, violation: Violation, read: Callable[[], Any]) -> None:
        """A fault met outside a case. While it is still there, `read` raises it again."""
        self._fault_in_doubt = self._fault_in_doubt or (read, violation.evidence)

    def settle_doubt(self) -> None:
        """Before a pass: a fault that was met, and that has gone since, must not be lost."""
        if not self._fault_in_doubt:
            return
        read, first = self._fault_in_doubt
        with contextlib.suppress(Violation):  # it is still there, for another law to show
            with contextlib.suppress(SetAside):
                read()
            advice = "Does it race, or rely on a cache that its first use fills?"
            heading = f"the subject failed once, and not when it was read again: {first.summary}"
            raise CannotJudge(
                "\n".join([heading, *first.details, *first.stack, advice]), topic="flaky"
            )

    def updated(self, case: Any) -> Sequence[Any]:
        """A saved case as today's cases, for a subject whose parameters may have changed."""
        return [case]

    def facts(self, case: Any) -> dict[str, Any]:
        """What a known failure can match on, beyond the case's own fields."""
        return {}

    def describe(self, case: Any) -> list[str]:
        """The lines that show a case to a reader."""
        data = msgspec.to_builtins(case)
        if not isinstance(data, dict):
            return [shortened(repr(data), 300)]
        return ["  ".join(f"{key}={shortened(repr(value), 200)}" for key, value in data.items())]

    def script(self, law: str, case: Any) -> str:
        """A program that shows a violation of `law` on `case` without feedcheck."""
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
        """Say something about how the law was judged. A later note replaces one on its topic."""
        self.notes[topic] = text

    def not_reached(self, what: str) -> None:
        """Say what a pass does not cover."""
        if what not in self.coverage.not_reached:
            self.coverage.not_reached.append(what)

    def remarks(self) -> list[str]:
        """What the report says beside a law that did not fail."""
        return list(self.notes.values())

    def holds(self, law: str, case: Any) -> bool:
        """Whether another law can be relied on for this case."""
        if law not in self.relied_on:
            self.relied_on.append(law)
        failures = [known for known in self.trial.broken if known.law == law]
        return not (failures and may_show(failures, law, self.summary(case)))

    def seconds_left(self) -> float:
        """For choosing further cases. There is no end to it while the required ones run."""
        return activity.stop_at - time.monotonic()

    def over_budget(self) -> bool:
        return time.monotonic() > self.trial.deadline

    def require_arguments(self, *names: str) -> None:
        """Refuse a subject that cannot be called with these positional arguments."""
        wanted = f"it must be callable as fn({', '.join(names)})"
        if not callable(self.target):
            raise CannotJudge(f"the subject is a {type(self.target).__name__}: {wanted}.")
        try:
            signature = signature_of(self.target)
        except ValueError:  # a builtin that does not tell
            return
        try:
            signature.bind(*names)
        except TypeError as error:
            raise CannotJudge(f"the subject takes {signature}, but {wanted}: {error}.") from None
