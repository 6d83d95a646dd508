"""What a restarted loader must yield. Everything here is a pure function of a transcript."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from feedcheck.suites.programs.options import RestartOptions
from feedcheck.suites.programs.transcript import Restart, Transcript, Uninterrupted, count_of
from feedcheck.toolkit import Equality, Event, elements_of, ids_in


class Comparison(NamedTuple):
    """Two lists of takes that must hold the same elements, as arguments of `require_same`."""

    expected: Sequence[Event]
    got: Sequence[Event]
    before: Sequence[Event] = ()
    details: Sequence[str] = ()
    code: str = ""
    restarts: int = 0
    cause: str = ""


def comparisons(
    transcript: Transcript, options: RestartOptions, equality: Equality
) -> Iterator[Comparison]:
    """Yield everything that must be equal if the transcript's restarts were all correct."""
    if transcript.reference:
        rules = Rules(transcript.reference, options, equality)
        for restart in transcript.restarts:
            yield from rules.first_pass(restart)
            yield from rules.later_epochs(restart)


class Rules(NamedTuple):
    """The rules for a restart, given what the uninterrupted loader yielded."""

    reference: Uninterrupted
    options: RestartOptions
    equality: Equality

    def first_pass(self, restart: Restart) -> Iterator[Comparison]:
        before, rest = self.reference.before, self.reference.rest
        if self.reference.is_at_end(restart.earlier):
            if restart.earlier:
                yield Comparison(rest, restart.earlier, before)
            yield self._at_the_end(restart)
        elif not self.began_the_next_epoch(restart):
            # The shrinker tries epoch 0, so a failure that stays in a later epoch is about epochs.
            came, cause = [*restart.earlier, *restart.got], "epoch" if rest[0].epoch else ""
            yield Comparison(rest, came, before, restarts=restart.loads, cause=cause)

    def later_epochs(self, restart: Restart) -> Iterator[Comparison]:
        following, later = self.reference.following, restart.later_epochs
        # If the next epoch is empty, the empty pass that the restart began with may have been it.
        may_be_passed = len(following) > 1 and not following[0].count
        if may_be_passed and len(later) == 1 and later[0].count and not count_of(restart.got):
            following = following[1:]
        for expected, got in zip(following, later, strict=False):
            details = [f"This is epoch {got.epoch}."]
            yield Comparison([expected], [got], details=details, cause="later-epoch")

    def began_the_next_epoch(self, restart: Restart) -> bool:
        """Return whether the first pass after the load was already the next epoch."""
        reference, options, same = self.reference, self.options, self.equality.holds
        if reference.is_at_end(restart.earlier):
            return bool(count_of(restart.got)) or self.convention == "next-epoch"
        if not (options.may_lose and reference.following) or options.after_last == "empty":
            return False
        # A restart that may lose all remaining records may find itself at the end of the epoch.
        rest, came = elements_of(reference.rest), elements_of([*restart.earlier, *restart.got])
        may_be_over = len({*ids_in(rest)}) <= options.may_lose * restart.loads
        return may_be_over and same(reference.following[0].elements, came) and not same(rest, came)

    def may_need_next_epoch_set(self, restart: Restart) -> bool:
        """Return whether a wrong pass might be right if set_epoch() had been given the next epoch.

        Training loops differ in which epoch they set when they resume at the end of an epoch.
        """
        reference, count = self.reference, count_of(restart.got)
        if not (reference.has_set_epoch and reference.is_at_end(restart.earlier)):
            return False
        is_whole = count == count_of([*reference.before, *reference.rest])
        is_empty = reference.is_saved_after_the_end and not count
        return bool(self._due) and (is_whole or is_empty) and not self._is_allowed(restart)

    @property
    def option(self) -> str:
        """The name of the option that says what a state from this epoch's end resumes to."""
        return "after_end" if self.reference.is_saved_after_the_end else "after_last"

    @property
    def convention(self) -> str:
        return str(getattr(self.options, self.option))

    @property
    def _due(self) -> Sequence[Event]:
        return [] if self.convention == "empty" else self.reference.following[:1]

    def _is_allowed(self, restart: Restart) -> bool:
        came = elements_of(restart.got)
        may_be_empty = self.convention != "next-epoch" and not restart.had_next_epoch_set
        return self.equality.holds(elements_of(self._due), came) or (may_be_empty and not came)

    def _at_the_end(self, restart: Restart) -> Comparison:
        """Return the comparison for a state that was saved at the end of an epoch.

        Such a state resumes to an empty pass or to the next epoch, as the convention allows.
        """
        convention, got, came = self.convention, restart.got, elements_of(restart.got)
        names = [" + ".join(take.name for take in side) or "[]" for side in (self._due, got)]
        code = "compare({}, {})".format(*names)
        if convention == "either":
            code = f"if {names[1]}:  # An empty pass is allowed too.\n    {code}"
        if self._is_allowed(restart):
            return Comparison(self._due if came else [], got, code=code)
        epoch = [*self.reference.before, *self.reference.rest]
        is_replay = convention == "either" and came == elements_of(epoch)[-len(came) :]
        wanted = {"either": "nothing, or the next epoch", "empty": "nothing"}
        detail = (
            f"With {self.option}={convention}, a state at the end of an epoch resumes to "
            f"{wanted.get(convention, 'the next epoch')}."
        )
        due = [] if is_replay else self._due
        return Comparison(due, got, epoch, [detail], code, cause="end-of-epoch")
