"""What a restarted loader must yield. These functions see only recorded takes, and call nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.suites.resume.options import RestartOptions
from feedcheck.toolkit import Equality, Event, elements_of, ids_in


def count_of(takes: Sequence[Event]) -> int:
    return sum(take.count for take in takes)


class Reference(NamedTuple):
    """What the loader that was saved has yielded, without being interrupted."""

    before: Event
    rest: Sequence[Event]
    # The next epoch, if a restart may get that far. If that is empty, also the one after it.
    following: Sequence[Event] = ()
    # Otherwise, the further epochs that the case asks for.
    epochs_after: Sequence[Event] = ()
    # False too where the ends of epochs are not judged.
    has_epochs: bool = False
    has_set_epoch: bool = False

    def is_at_end(self, taken: int) -> bool:
        """Whether a state that is saved so many elements after the cut ends an epoch."""
        has_begun = self.before.ended or self.before.count + taken > 0
        return (
            self.has_epochs and has_begun and self.rest[-1].ended and taken >= count_of(self.rest)
        )

    @property
    def convention(self) -> str:
        """The option that says what a state at the end of this epoch resumes to."""
        return "after_end" if self.before.ended else "after_last"


class Comparison(NamedTuple):
    """Takes that must hold the same elements: the arguments of `Recorder.require_same`."""

    expected: Sequence[Event]
    got: Sequence[Event]
    before: Sequence[Event] = ()
    details: Sequence[str] = ()
    code: str = ""
    restarts: int = 0


class Checker(NamedTuple):
    """`earlier` is always what came between the cut and the load, and `got` what came after it."""

    reference: Reference
    options: RestartOptions
    equality: Equality

    def first_pass(
        self, earlier: Sequence[Event], got: Sequence[Event], restarts: int, is_retry: bool
    ) -> list[Comparison]:
        reference = self.reference
        if not reference.is_at_end(count_of(earlier)):
            if self.went_on(earlier, got, restarts):
                return []
            takes = [*earlier, *got]
            return [Comparison(reference.rest, takes, [reference.before], restarts=restarts)]
        at_the_end = self._by_convention(got, is_retry)
        if earlier:
            return [Comparison(reference.rest, earlier, [reference.before]), at_the_end]
        return [at_the_end]

    def went_on(self, earlier: Sequence[Event], got: Sequence[Event], restarts: int) -> bool:
        """Whether the first pass after the load was the next epoch, as it may be at an end."""
        reference, options, same = self.reference, self.options, self.equality.holds
        if reference.is_at_end(count_of(earlier)):
            return bool(count_of(got)) or self._convention == "next-epoch"
        if not (options.may_lose and reference.following) or options.after_last == "empty":
            return False
        # A restart that may lose all the rest may also be at the end.
        rest, came = elements_of(reference.rest), elements_of([*earlier, *got])
        may_be_over = len({*ids_in(rest)}) <= options.may_lose * restarts
        return may_be_over and same(reference.following[0].elements, came) and not same(rest, came)

    def waits_for_set_epoch(self, earlier: Sequence[Event], got: Sequence[Event]) -> bool:
        """Whether a whole epoch came, which may be the right one once the trainer has set it."""
        reference = self.reference
        if not (reference.has_set_epoch and reference.is_at_end(count_of(earlier))):
            return False
        first, epoch = elements_of(got), elements_of([reference.before, *reference.rest])
        is_whole = len(first) == len(epoch) or (reference.before.ended and not first)
        return bool(self._due) and is_whole and not self._is_allowed(got, is_retry=False)

    def next_epoch(self, got: Event) -> Comparison:
        # The empty pass that the restart began with may have been the next epoch, if that is empty.
        expected = self.reference.following[-1 if got.count else 0]
        details = [f"This is epoch {got.epoch}, after the one that was resumed."]
        return Comparison([expected], [got], details=details)

    def epochs_after(self, got: Sequence[Event]) -> list[Comparison]:
        pairs = zip(self.reference.epochs_after, got, strict=False)
        return [Comparison([a], [b], details=[f"This is epoch {b.epoch}."]) for a, b in pairs]

    @property
    def _convention(self) -> str:
        return str(getattr(self.options, self.reference.convention))

    @property
    def _due(self) -> Sequence[Event]:
        return [] if self._convention == "empty" else self.reference.following[:1]

    def _is_allowed(self, got: Sequence[Event], is_retry: bool) -> bool:
        may_be_empty = self._convention != "next-epoch" and not is_retry
        first = elements_of(got)
        return self.equality.holds(elements_of(self._due), first) or (may_be_empty and not first)

    def _by_convention(self, got: Sequence[Event], is_retry: bool) -> Comparison:
        """The first pass from a state at the end of an epoch is empty, or is the next epoch."""
        reference, convention, first = self.reference, self._convention, elements_of(got)
        names = [" + ".join(take.name for take in side) or "[]" for side in (self._due, got)]
        code = "compare({}, {})".format(*names)
        if convention == "either":
            code = f"if {names[1]}:  # it may be empty\n    {code}"
        if self._is_allowed(got, is_retry):
            return Comparison(self._due if first else [], got, code=code)
        before = [reference.before, *reference.rest]
        is_replay = convention == "either" and first == elements_of(before)[-len(first) :]
        wanted = {"either": "nothing, or the next epoch", "empty": "nothing"}
        detail = (
            f"With {reference.convention}={convention}, a state at the end of an epoch resumes to "
            f"{wanted.get(convention, 'the next epoch')}."
        )
        return Comparison([] if is_replay else self._due, got, before, [detail], code)
