"""What the interpreter saw while it ran a program, as plain data for the checkers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from feedcheck.toolkit import Event, State


def count_of(takes: Iterable[Event]) -> int:
    return sum(take.count for take in takes)


class Uninterrupted(NamedTuple):
    """What the first loader yielded before and after its save, without being interrupted."""

    before: Sequence[Event]
    rest: Sequence[Event]
    # These are the later epochs, one take for each, as far as a restart may get.
    following: Sequence[Event] = ()
    # This is also False if the program does not judge where epochs end.
    has_epochs: bool = False
    has_set_epoch: bool = False

    @property
    def is_saved_after_the_end(self) -> bool:
        """Whether the first save came after a StopIteration."""
        return bool(self.before) and self.before[-1].ended

    def is_at_end(self, earlier: Sequence[Event]) -> bool:
        """Return whether the epoch is over once a restarted loader has made these takes."""
        has_begun = self.is_saved_after_the_end or count_of([*self.before, *earlier]) > 0
        is_all = self.rest[-1].ended and count_of(earlier) >= count_of(self.rest)
        return self.has_epochs and has_begun and is_all


@dataclass
class Restart:
    """What one loader yielded after a checkpoint was loaded into it."""

    # Other restarted loaders made these takes, between the first save and this checkpoint.
    earlier: Sequence[Event]
    got: Sequence[Event]
    # This many loads lie between the first loader and this loader.
    loads: int = 1
    # If this is True, `got` comes from a second try, in which set_epoch() got the next epoch.
    had_next_epoch_set: bool = False
    later_epochs: list[Event] = field(default_factory=list)


@dataclass
class Transcript:
    # Training has seen these takes. A load removes the takes that came after the checkpoint.
    takes: list[Event] = field(default_factory=list)
    # The count of each of these events is what len() returned.
    lengths: list[Event] = field(default_factory=list)
    checkpoint: State | None = None
    takes_at_checkpoint: int = 0
    reference: Uninterrupted | None = None
    restarts: list[Restart] = field(default_factory=list)
    # These states went through JSON or dcp. For dcp, the second state is the new loader's own.
    stored: list[tuple[State, State | None]] = field(default_factory=list)
    # Large elements are kept as digests, and every process that continues must do the same.
    keeps_digests: bool | None = None

    def with_checkpoint(self, state: State) -> "Transcript":
        """Return a transcript from which the restarts can be run with another state."""
        return replace(self, checkpoint=state, takes=[*self.takes], restarts=[], stored=[])
