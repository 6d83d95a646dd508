"""Gives each restart one verdict, from all the evidence in the log."""

import functools
import itertools
from typing import TYPE_CHECKING, NamedTuple

from feedcheck.core.phrases import counted
from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.logged_epochs import LoggedEpoch
from feedcheck.training_log.outline import RestartVerdict

if TYPE_CHECKING:
    from feedcheck.suites.audit.subject import AuditSubject

FAULTS = {"lost data": "lost", "repeated data": "repeated", "other data": "changed"}
# Ids 0, 1, 2, ... without a hole show that an epoch is whole, if a step has at least this many.
_FEWEST_IN_A_STEP = 4


class Verdict(NamedTuple):
    verdict: RestartVerdict
    why: str


def verdicts_of(subject: "AuditSubject") -> dict[Attempt, Verdict]:
    """Return a verdict for each attempt but the first. Exact comparisons come before counts."""
    return _Judge(subject).verdicts()


class _Judge:
    def __init__(self, subject: "AuditSubject") -> None:
        self.subject, self.run, self.options = subject, subject.run, subject.options
        self.found: dict[Attempt, Verdict] = {}
        # This is a union-find. Two attempts are linked once they are known to read the same stream.
        self._links = {attempt: attempt for attempt in self.run.attempts}
        self._epochs_around: dict[Attempt, list[LoggedEpoch]] = {}

    def verdicts(self) -> dict[Attempt, Verdict]:
        restarts = self.run.attempts[1:]
        for attempt in restarts:
            if attempt.is_unplaced or attempt.has_lost_its_weights:
                self.found[attempt] = Verdict("not judged", "its weights match no earlier save")
        self._by_redone_steps()
        if self.options.against:
            self._by_reference()
        self._confirm_linked()
        if self.options.sampling != "replacement" and self._open_in_chain():
            self._by_repeats()
            self._by_epochs()
        self._confirm_linked()
        self._by_other_differences()
        return {
            attempt: self.found.get(attempt) or self._without_evidence(attempt)
            for attempt in restarts
        }

    def _open_in_chain(self) -> list[Attempt]:
        return [
            attempt for attempt in self.run.chain if attempt.number and attempt not in self.found
        ]

    def _origin(self, attempt: Attempt) -> Attempt:
        """Return the attempt whose data this attempt must continue, or begin again."""
        return attempt.parent or self.run.attempts[0]

    def _stream(self, attempt: Attempt) -> Attempt:
        while self._links[attempt] is not attempt:
            self._links[attempt] = attempt = self._links[self._links[attempt]]
        return attempt

    def _link(self, one: Attempt, other: Attempt) -> None:
        self._links[self._stream(one)] = self._stream(other)

    def _confirm(self, attempt: Attempt, why: str) -> None:
        self.found[attempt] = Verdict("confirmed", why)
        self._link(attempt, self._origin(attempt))

    def _confirm_linked(self) -> None:
        """Confirm each restart that is linked to the attempt whose checkpoint it loaded.

        A link between two restarts from one checkpoint is not enough, because both may be wrong.
        """
        redone: dict[Attempt, int] = {}
        for pair in self.subject.redone:
            if not pair.difference:
                redone[pair.later] = max(redone.get(pair.later, 0), pair.same_steps)
        for attempt in self.run.attempts[1:]:
            if attempt not in self.found and self._stream(attempt) is self._stream(
                self._origin(attempt)
            ):
                why = "a later attempt redid its steps with the same data"
                if attempt in redone:
                    why = f"{counted(redone[attempt], 'step')} done again with the same data"
                self.found[attempt] = Verdict("confirmed", why)

    def _by_redone_steps(self) -> None:
        for pair in self.subject.redone:
            if not pair.difference:
                self._link(pair.later, pair.earlier)
            elif pair.earlier is self._origin(pair.later) and self.options.order == "exact":
                self._differs(pair.later, f"step {pair.difference[0]:,} was redone with other data")

    def _differs(self, attempt: Attempt, why: str) -> None:
        """Mark a restart as failed, and as losing or repeating data if the log shows which."""
        self.found[attempt] = Verdict("other data", why)
        if attempt.is_kept and attempt.parent and self.options.sampling != "replacement":
            if repeats := self._repeats_after(attempt):
                self.found[attempt] = Verdict("repeated data", f"{repeats}, and {why}")
            elif lacking := [e for e in self._around(attempt) if self.subject.epochs.has_lost(e)]:
                self.found[attempt] = Verdict("lost data", f"{self._lost(lacking[0])}, and {why}")

    def _by_reference(self) -> None:
        reference = self.subject.reference
        for attempt in self.run.attempts[1:]:
            earlier = self.found.get(attempt)
            if earlier and earlier.verdict != "other data":
                continue
            if (step := reference.differs[attempt]) is None:
                if (
                    reference.same[attempt]
                    and not earlier
                    and not reference.differs[self._origin(attempt)]
                ):
                    steps = counted(reference.same[attempt], "step")
                    self._confirm(attempt, f"the reference agrees on {steps}")
            elif self.options.order == "exact" and attempt.size == self.run.attempts[0].size:
                self._against(attempt, step)

    def _against(self, attempt: Attempt, step: int) -> None:
        """Judge a restart whose steps differ from the reference.

        After one restart has shifted the data, every later step differs, even after correct
        restarts.
        """
        reference, origin = self.subject.reference, self._origin(attempt)
        origin_differs = reference.differs[origin] is not None
        if origin_differs and attempt not in self.found:
            if self._stream(attempt) is self._stream(origin):
                return
            if attempt.is_kept and reference.follows_on(attempt):
                self._confirm(
                    attempt, "its first batch follows the one before, as in the reference"
                )
                return
        moved = reference.steps_moved(attempt) if attempt.is_kept and attempt.parent else None
        if moved:
            way = "ahead" if moved > 0 else "back"
            why = f"the data jumps {way} by about {counted(abs(moved), 'step')} of the reference"
            self.found[attempt] = Verdict("lost data" if moved > 0 else "repeated data", why)
        elif not origin_differs and attempt not in self.found:
            self._differs(attempt, f"step {step:,} has other data in the reference")

    def _by_repeats(self) -> None:
        for attempt in self._open_in_chain():
            if why := self._repeats_after(attempt):
                self.found[attempt] = Verdict("repeated data", why)

    def _repeats_after(self, attempt: Attempt) -> str:
        """Return the evidence that the data after the restart was seen before, or ""."""
        epochs, around = self.subject.epochs, self._around(attempt)
        if epochs.are_inferred and around[1:]:
            # An epoch that begins at a restart is a rewind if the one before it was cut short.
            before = around[0]
            if epochs.has_lost(before) or self._goes_back_to_the_start(attempt, before):
                return "the restart went back to data that the model had already seen"
        jump = self.subject.jumps.get(attempt)
        # A record's id may come again in a padded last batch.
        is_exact = epochs.are_inferred or not self.run.log.has_tokens
        if not jump or (is_exact and not any(map(epochs.has_repeated, around))):
            return ""
        why = f"{jump.share:.0%} of its first {counted(jump.steps, 'step')} had been seen before"
        if self.run.log.has_tokens:
            why += f", against {jump.share_before:.0%} until then"
        return why

    def _goes_back_to_the_start(self, attempt: Attempt, before: LoggedEpoch) -> bool:
        """Return whether a run on tokens restarted with its very first batch.

        Pretraining seldom has a second epoch, and a second epoch seldom has the same order.
        """
        if not self.run.log.has_tokens or before.number or self._has_known_size(before):
            return False
        query = f"""SELECT count(DISTINCT digest) FROM timeline
            WHERE step IN ({before.first}, {attempt.first})"""
        return bool(self.run.db.value(query) == 1)

    def _has_known_size(self, epoch: LoggedEpoch) -> bool:
        """Return whether the epoch has the dataset's size, give or take less than one step."""
        records = self.options.records or self.run.chain[0].leader.header.records
        size = epoch.size if self.run.log.has_tokens else epoch.different
        return bool(records) and abs(size - records) < epoch.widest_step

    def _lost(self, epoch: LoggedEpoch) -> str:
        return f"epoch {epoch.number} lacks {counted(epoch.lost, self.run.noun)}"

    def _around(self, attempt: Attempt) -> list[LoggedEpoch]:
        """Return the epochs of the steps just before and just after the restart."""
        if attempt not in self._epochs_around:
            before = attempt.first
            if attempt.parent:
                before = min(attempt.first - self.run.stride, attempt.parent.last)
            self._epochs_around[attempt] = self.subject.epochs.between(before, attempt.first)
        return self._epochs_around[attempt]

    def _by_epochs(self) -> None:
        epochs, undecided = self.subject.epochs, self._open_in_chain()
        suspects = [
            attempt
            for attempt in self.run.chain[1:]
            if attempt in undecided or self._has_failed(attempt)
        ]
        for attempt in undecided:
            around = self._around(attempt)
            if fault := self._fault_in(attempt, suspects, undecided):
                self.found[attempt] = fault
            elif around and all(self._is_whole(attempt, epoch, suspects) for epoch in around):
                is_at_an_edge = any(epoch.first == attempt.first for epoch in around[1:])
                if not (epochs.are_inferred and is_at_an_edge) or self._has_known_size(around[0]):
                    names = " and ".join(str(epoch.number) for epoch in around)
                    subject = f"epochs {names} have" if around[1:] else f"epoch {names} has"
                    self._confirm(attempt, f"{subject} every {self.run.noun}")

    def _has_failed(self, attempt: Attempt) -> bool:
        return attempt in self.found and self.found[attempt].verdict in FAULTS

    def _fault_in(
        self, attempt: Attempt, suspects: list[Attempt], undecided: list[Attempt]
    ) -> Verdict | None:
        """Blame the restart for its epoch's fault, unless epochs without a restart have it too."""
        epochs, around = self.subject.epochs, self._around(attempt)
        has_skipped = len(around) == 2 and around[1].number > around[0].number + 1
        if has_skipped and self._counts_by_one and not around[0].unlogged:
            return Verdict("lost data", f"epoch {around[0].number + 1} was skipped")
        disturbed = {epoch.number for other in suspects for epoch in self._around(other)}
        undisturbed = [epoch for epoch in epochs.all if epoch.number not in disturbed]
        for epoch in around:
            others = [o for o in suspects if o is not attempt and epoch in self._around(o)]
            # A restart that has failed on other evidence explains its epoch's fault.
            if any(other not in undecided for other in others):
                continue
            where = f", here or at {counted(len(others), 'other restart')}" if others else ""
            if epochs.has_lost(epoch) and not any(map(epochs.has_lost, undisturbed)):
                return Verdict("lost data", self._lost(epoch) + where)
            if self._repeats_across(attempt, epoch) and not any(
                map(epochs.has_repeated, undisturbed)
            ):
                repeats = f"epoch {epoch.number} repeats {epochs.repeats_in_words(epoch)}"
                return Verdict("repeated data", repeats + where)
        return None

    def _repeats_across(self, attempt: Attempt, epoch: LoggedEpoch) -> bool:
        epochs = self.subject.epochs
        if not epochs.has_repeated(epoch):
            return False
        if self.run.log.has_tokens:
            return True
        return any(first < attempt.first <= again for _, first, again in epochs.repeats(epoch, 100))

    @functools.cached_property
    def _counts_by_one(self) -> bool:
        """Return whether the epoch number never skips a value, except at a restart."""
        starts, epochs = {attempt.first for attempt in self.run.chain}, self.subject.epochs.all
        pairs = itertools.pairwise(epochs)
        return all(b.number == a.number + 1 or b.first in starts for a, b in pairs)

    def _is_whole(self, attempt: Attempt, epoch: LoggedEpoch, suspects: list[Attempt]) -> bool:
        """Return whether the log proves that this epoch has every record once."""
        epochs = self.subject.epochs
        if not self._is_complete(epoch) or epochs.has_lost(epoch) or epochs.has_repeated(epoch):
            return False
        if self.run.log.has_tokens and not self._has_no_repeated_text(attempt, epoch):
            return False
        if self._has_known_size(epoch) or self.options.records:
            return self._has_known_size(epoch)
        lacks = epochs.known - epoch.different
        if lacks >= epoch.widest_step:
            return False
        other_epochs = [
            each for each in epochs.all if each is not epoch and self._is_complete(each)
        ]
        if not lacks:
            return bool(other_epochs) or self._is_numbered_throughout(epoch)
        # The epoch lacks less than a step, which may be a dropped last batch. Two epochs that each
        # lost a step at a restart would look the same, so more evidence is needed: two other
        # finished epochs, or one without a suspect restart.
        other_epochs = [each for each in other_epochs if each.is_finished]
        return len(other_epochs) > 1 or any(
            not any(each.first < other.first <= each.last for other in suspects)
            for each in other_epochs
        )

    def _is_complete(self, epoch: LoggedEpoch) -> bool:
        """Return whether the epoch has ended. The last one has if it is as large as another."""
        if epoch.is_finished:
            return epoch.lost < epoch.widest_step
        if self.options.records:
            return not epoch.lost
        if self._has_known_size(epoch):
            return True
        finished = [each for each in self.subject.epochs.all if each.is_finished]
        return any(epoch.different >= each.different for each in finished if not each.unlogged)

    def _has_no_repeated_text(self, attempt: Attempt, epoch: LoggedEpoch) -> bool:
        """Return whether the attempt's first step and the epoch's last step hold mostly new data.

        An epoch's totals would hide repeats there. If the epochs were inferred, the test is instead
        that the epoch repeats less than one step's worth of rows.
        """
        if self.subject.epochs.are_inferred:
            return epoch.size - epoch.different < epoch.widest_step
        return not any(map(self.subject.repeats.has_much_seen_before, (attempt.first, epoch.last)))

    def _is_numbered_throughout(self, epoch: LoggedEpoch) -> bool:
        log = self.run.log
        if log.has_tokens or log.has_text_ids or epoch.widest_step < _FEWEST_IN_A_STEP:
            return False
        ((lowest, highest),) = self.run.db.run("SELECT min(id), max(id) FROM ids")
        return bool(lowest == 0 and highest + 1 == epoch.different)

    def _by_other_differences(self) -> None:
        """Where two restarts did one step with different data, blame the unconfirmed restart."""
        if self.options.order != "exact":
            return
        for pair in self.subject.redone:
            attempts = (pair.later, pair.earlier)
            streams = {self._stream(attempt) for attempt in self.found if self._has_failed(attempt)}
            if not pair.difference or any(self._stream(attempt) in streams for attempt in attempts):
                continue
            blamed = next(
                (attempt for attempt in attempts if attempt.number and attempt not in self.found),
                None,
            )
            blamed = blamed or pair.later
            other = pair.earlier if blamed is pair.later else pair.later
            step = pair.difference[0]
            self._differs(blamed, f"step {step:,} has other data in attempt {other.number + 1}")

    def _without_evidence(self, attempt: Attempt) -> Verdict:
        if not attempt.is_kept and self.options.order == "any":
            return Verdict("confirmed", "a later restart threw all its steps away")
        if not attempt.is_kept:
            return Verdict("not judged", "nothing confirms its steps, which were all thrown away")
        if attempt.parent and attempt.first > attempt.parent.last + self.run.stride:
            return Verdict("not judged", "the steps before it are not in the log")
        if attempt.is_kept and self.options.sampling != "replacement":
            epochs = self.subject.epochs
            if epochs.are_inferred and any(each.first == attempt.first for each in epochs.all[1:]):
                return Verdict(
                    "not judged", "records repeat from here, which may be a new epoch or a rewind"
                )
        if self.options.against and attempt.first > self.subject.reference.last_step:
            return Verdict("not judged", "the reference log ends before this restart")
        return Verdict("not judged", "no step was redone, and its epoch is not known to be whole")
