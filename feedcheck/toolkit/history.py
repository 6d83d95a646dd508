"""A history lists every call that one case made into the subject, as plain data."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from feedcheck.toolkit.frozen_elements import Frozen

Action = Literal["build", "take", "save", "transport", "load", "kill", "call", "check"]


class Event(Struct, omit_defaults=True):
    do: Action
    # This line of Python repeats the call. A script assigns its result to the variable `name`.
    code: str = ""
    name: str = ""
    # A timeline uses these words as the label of a loader's row, or of a step.
    words: str = ""
    # All events of one loader, from its build on, have the same number here.
    life: int = 0
    rank: int | None = None
    epoch: int = 0
    # A transport or a load reads the state that has this name.
    source: str = ""
    # A take records how many elements came, the ones that were kept, and any StopIteration.
    count: int = 0
    elements: list[Any] = []
    ended: bool = False
    # If the call ran in another process, this is an index into `History.processes`.
    process: int | None = None


class History(Struct):
    events: list[Event] = []
    # Each other process was started with these extra environment variables.
    processes: list[dict[str, str]] = []
    # The elements held these kinds of values, such as arrays. A script must copy them too.
    kinds: set[str] = set()

    def merge(self, other: "History", environment: Mapping[str, str]) -> None:
        """Append the events that another process recorded."""
        for event in other.events:
            event.process = len(self.processes)
        self.events += other.events
        self.processes.append(dict(environment))
        self.kinds |= other.kinds


def elements_of(events: Iterable[Event]) -> list[Frozen]:
    return [element for event in events for element in event.elements]
