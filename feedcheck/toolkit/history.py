"""What happened in one case, as plain data."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from feedcheck.core import CannotJudge
from feedcheck.toolkit.frozen_elements import Digest, Frozen
from feedcheck.toolkit.record_ids import digest_of, integers_by_field

Action = Literal["build", "take", "save", "transport", "load", "kill", "call", "check"]


class Event(Struct, omit_defaults=True):
    do: Action
    # The Python that does it. Its result, if it has one, is the variable `name`.
    code: str = ""
    name: str = ""
    # For a build, what a timeline calls this life. For others, what a failure calls the step.
    words: str = ""
    # A life is one pipeline, from its build on.
    life: int = 0
    rank: int | None = None
    epoch: int = 0
    # For a transport or a load: the name of the state.
    source: str = ""
    # For a take: how many elements came, those that were kept, and whether StopIteration did.
    count: int = 0
    elements: list[Any] = []
    ended: bool = False
    # An index into `History.processes`, if it happened in another one.
    process: int | None = None


class History(Struct):
    events: list[Event] = []
    # The environment variables that set each other process apart.
    processes: list[dict[str, str]] = []
    # What elements were made of, beyond Python's own containers.
    kinds: set[str] = set()

    def merge(self, other: "History", environment: Mapping[str, str]) -> None:
        """Add what happened in another process."""
        for event in other.events:
            event.process = len(self.processes)
        self.events += other.events
        self.processes.append(dict(environment))
        self.kinds |= other.kinds

    def write(self, path: Path) -> None:
        """As JSON. Each element becomes its digest and its integers."""
        events = [replace(e, elements=[*map(_stored, e.elements)]) for e in self.events]
        path.write_bytes(msgspec.json.encode(replace(self, events=events)))

    @classmethod
    def read(cls, path: Path) -> "History":
        try:
            history = msgspec.json.decode(path.read_bytes(), type=cls)
            for event in history.events:
                event.elements = msgspec.convert(event.elements, list[int | Digest])
        except (OSError, msgspec.DecodeError) as error:
            raise CannotJudge(f"{path} cannot be read as a history: {error}.") from None
        return history


def _stored(element: Frozen) -> Frozen:
    if isinstance(element, int | Digest):
        return element
    digest = digest_of(ascii(element))
    assert isinstance(digest, Digest)
    return digest._replace(ids=tuple(integers_by_field(element)))


def elements_of(events: Iterable[Event]) -> list[Frozen]:
    return [element for event in events for element in event.elements]
