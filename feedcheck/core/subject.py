"""The code under test, as a law sees it."""

import inspect
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from feedcheck.core.calls import activity
from feedcheck.core.messages import shortened
from feedcheck.core.outcomes import CannotJudge

Options = TypeVar("Options")

ANY_KIND = "any"


class Known(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A violation that the caller has declared. `when` narrows it to cases shown with that text."""

    law: str
    kind: str
    reason: str
    when: str | None = None

    def covers(self, description: Sequence[str]) -> bool:
        return self.when is None or bool(re.search(self.when, "\n".join(description), re.DOTALL))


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
    # When the budget ends, on the clock of `time.monotonic`.
    deadline: float = float("inf")
    # Laws that have failed on this subject, or are declared to.
    broken: Sequence[Known] = ()


class Subject(Generic[Options]):
    """The user's function, with the options in force. A contract extends it with its driver."""

    def __init__(self, target: Any, options: Options, trial: Trial) -> None:
        self.target = target
        self.options = options
        self.trial = trial
        self.notes: dict[str, str] = {}
        self.prepare()

    def prepare(self) -> None:
        """Check the subject's shape and set up what every case needs."""

    def judge(self, check: Callable[[Any, Any], None], case: Any) -> None:
        """Run a law on one case. A contract overrides this to clean up or to diagnose."""
        check(self, case)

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
        activity.announce_case((msgspec.to_builtins(case), self.describe(case)))

    def note(self, topic: str, text: str) -> None:
        """Say something about how the law was judged. A later note replaces one on its topic."""
        self.notes[topic] = text

    def remarks(self) -> list[str]:
        """What the report says beside a law that did not fail."""
        return list(self.notes.values())

    def holds(self, law: str, case: Any) -> bool:
        """Whether another law can be relied on for this case."""
        doubts = [known for known in self.trial.broken if known.law == law]
        return not any(known.covers(self.describe(case)) for known in doubts)

    def over_budget(self) -> bool:
        return time.monotonic() > self.trial.deadline

    def require_arguments(self, *names: str) -> None:
        """Refuse a subject that cannot be called with these positional arguments."""
        wanted = f"it must be callable as fn({', '.join(names)})"
        if not callable(self.target):
            raise CannotJudge(f"the subject is a {type(self.target).__name__}: {wanted}.")
        try:
            signature = inspect.signature(self.target)
        except ValueError:  # a builtin that does not tell
            return
        try:
            signature.bind(*names)
        except TypeError as error:
            raise CannotJudge(f"the subject takes {signature}, but {wanted}: {error}.") from None
