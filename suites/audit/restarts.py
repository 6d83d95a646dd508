"""One verdict for each restart, from all the evidence that the log has."""

import functools
import itertools
from typing import TYPE_CHECKING, NamedTuple

from feedcheck.suites.audit.epochs import Epoch
from feedcheck.suites.audit.lineage import Life
from feedcheck.toolkit import counted
from feedcheck.training_log.outline import RestartVerdict

if TYPE_CHECKING:
    from feedcheck.suites.audit.subject import AuditSubject

FAULTS = {"lost data": "lost", "repeated data": "repeated", "other data": "changed"}
# Ids that are numbered without a hole show an epoch to be whole, if a step has at least so many.
_FEWEST_IN_A_STEP = 4


class Verdict(NamedTuple):
    verdict: RestartVerdict
    why: str


def verdicts_of(subject: "AuditSubject") -> dict[Life, Verdict]:
    """For each life but the first. Exact comparisons go first, and counts decide what is left."""
    return _Judge(subject).verdicts()


class _Judge:
    def __init__(self, subject: "AuditSubject") -> None:
        self.subject, self.run, self.options = subject, subject.run, subject.options
        self.found: dict[Life, Verdict] = {}
        # Lives are linked when they are known to read one and the same stream.
        self._links = {life: life for life in self.run.lives}
        self._epochs_around: dict[Life, list[Epoch]] = {}

    def verdicts(self) -> dict[Life, Verdict]:
        restarts = self.run.lives[1:]
        for life in restarts:
            if life.is_adrift or life.has_lost_its_weights:
                self.found[life] = Verdict("not judged", "no earlier life had its first weights")
        self._by_redone_steps()
        if self.options.against:
            self._by_reference()
        self._confirm_linked()
        if self.options.sampling != "replacement" and self._open_in_chain():
            self._by_repeats()
            self._by_epochs()
        self._confirm_linked()
        self._by_other_differences()
        return {life: self.found.get(life) or self._without_evidence(life) for life in restarts}

    def _open_in_chain(self) -> list[Life]:
        return [life for life in self.run.chain if life.number and life not in self.found]

    def _origin(self, life: Life) -> Life:
        """The life whose stream this one must go on with, or begin again."""
        return life.parent or self.run.lives[0]

    def _stream(self, life: Life) -> Life:
        while self._links[life] is not life:
            self._links[life] = life = self._links[self._links[life]]
        return life

    def _link(self, one: Life, other: Life) -> None:
        self._links[self._stream(one)] = self._stream(other)

    def _confirm(self, life: Life, why: str) -> None:
        self.found[life] = Verdict("confirmed", why)
        self._link(life, self._origin(life))

    def _confirm_linked(self) -> None:
        """Two restarts from one checkpoint may agree and both be wrong, so that is not enough."""
        redone: dict[Life, int] = {}
        for pair in self.subject.redone:
            if not pair.difference:
                redone[pair.later] = max(redone.get(pair.later, 0), pair.same_steps)
        for life in self.run.lives[1:]:
            if life not in self.found and self._stream(life) is self._stream(self._origin(life)):
                why = "a later life did its steps again with the same data"
                if life in redone:
                    why = f"{counted(redone[life], 'step')} done again with the same data"
                self.found[life] = Verdict("confirmed", why)

    def _by_redone_steps(self) -> None:
        for pair in self.subject.redone:
            if not pair.difference:
                self._link(pair.later, pair.earlier)
            elif pair.earlier is self._origin(pair.later) and self.options.order == "exact":
                self._differs(pair.later, f"step {pair.difference[0]:,} had other data before")

    def _differs(self, life: Life, why: str) -> None:
        """Say that a restart failed, and how, if the data that follows it tells."""
        self.found[life] = Verdict("other data", why)
        if life.is_kept and life.parent and self.options.sampling != "replacement":
            if repeats := self._repeats_after(life):
                self.found[life] = Verdict("repeated data", f"{repeats}; {why}")
            elif lacking := [e for e in self._around(life) if self.subject.epochs.has_lost(e)]:
                self.found[life] = Verdict("lost data", f"{self._lost(lacking[0])}; {why}")

    def _by_reference(self) -> None:
        reference = self.subject.reference
        for life in self.run.lives[1:]:
            earlier = self.found.get(life)
            if earlier and earlier.verdict != "other data":
                continue
            if (step := reference.differs[life]) is None:
                if (
                    reference.same[life]
                    and not earlier
                    and not reference.differs[self._origin(life)]
                ):
                    self._confirm(
                        life, f"{counted(reference.same[life], 'step')} as in the reference"
                    )
            elif self.options.order == "exact" and life.size == self.run.lives[0].size:
                self._against(life, step)

    def _against(self, life: Life, step: int) -> None:
        """Once a restart has moved the data, all later steps differ, though later restarts hold."""
        reference, origin = self.subject.reference, self._origin(life)
        was_astray = reference.differs[origin] is not None
        if was_astray and life not in self.found:
            if self._stream(life) is self._stream(origin):
                return
            if life.is_kept and reference.follows_on(life):
                self._confirm(life, "its first batch follows the one before, as in the reference")
                return
        moved = reference.steps_moved(life) if life.is_kept and life.parent else None
        if moved:
            way = "ahead" if moved > 0 else "back"
            why = f"the data jumps {way} by about {counted(abs(moved), 'step')} of the reference"
            self.found[life] = Verdict("lost data" if moved > 0 else "repeated data", why)
        elif not was_astray and life not in self.found:
            self._differs(life, f"step {step:,} has other data in the reference")

    def _by_repeats(self) -> None:
        for life in self._open_in_chain():
            if why := self._repeats_after(life):
                self.found[life] = Verdict("repeated data", why)

    def _repeats_after(self, life: Life) -> str:
        """What shows that the data after the restart has come before, if anything does."""
        epochs, around = self.subject.epochs, self._around(life)
        if epochs.are_inferred and around[1:]:
            # An epoch that begins at a restart is a rewind if the one before it was cut short.
            before = around[0]
            if epochs.has_lost(before) or self._goes_back_to_the_start(life, before):
                return "what follows it has come before, and the epoch had not been seen to end"
        jump = self.subject.jumps.get(life)
        # A record's id may come again in a padded last batch.
        is_exact = epochs.are_inferred or not self.run.log.has_tokens
        if not jump or (is_exact and not any(map(epochs.has_repeated, around))):
            return ""
        why = f"{jump.share:.0%} of its first {counted(jump.steps, 'step')} had come before"
        if self.run.log.has_tokens:
            why += f", against {jump.share_before:.0%} until then"
        return why

    def _goes_back_to_the_start(self, life: Life, before: Epoch) -> bool:
        """Pretraining seldom has a second epoch, and a new one would seldom have the same order."""
        if not self.run.log.has_tokens or before.number or self._has_known_size(before):
            return False
        query = f"""SELECT count(DISTINCT digest) FROM timeline
            WHERE step IN ({before.first}, {life.first})"""
        return bool(self.run.db.value(query) == 1)

    def _has_known_size(self, epoch: Epoch) -> bool:
        """Whether it is as large as the dataset, within a last batch that is dropped or padded."""
        records = self.options.records or self.run.chain[0].leader.header.records
        size = epoch.size if self.run.log.has_tokens else epoch.different
        return bool(records) and abs(size - records) < epoch.widest_step

    def _lost(self, epoch: Epoch) -> str:
        return f"epoch {epoch.number} lacks {counted(epoch.lost, self.run.noun)}"

    def _around(self, life: Life) -> list[Epoch]:
        """The epochs of the steps before and after the restart."""
        if life not in self._epochs_around:
            before = life.first
            if life.parent:
                before = min(life.first - self.run.stride, life.parent.last)
            self._epochs_around[life] = self.subject.epochs.between(before, life.first)
        return self._epochs_around[life]

    def _by_epochs(self) -> None:
        epochs, doubtful = self.subject.epochs, self._open_in_chain()
        suspects = [
            life for life in self.run.chain[1:] if life in doubtful or self._has_failed(life)
        ]
        for life in doubtful:
            around = self._around(life)
            if fault := self._fault_in(life, suspects, doubtful):
                self.found[life] = fault
            elif around and all(self._is_whole(life, epoch, suspects) for epoch in around):
                is_at_an_edge = any(epoch.first == life.first for epoch in around[1:])
                if not (epochs.are_inferred and is_at_an_edge) or self._has_known_size(around[0]):
                    names = " and ".join(str(epoch.number) for epoch in around)
                    subject = f"epochs {names} have" if around[1:] else f"epoch {names} has"
                    self._confirm(life, f"{subject} every {self.run.noun}")

    def _has_failed(self, life: Life) -> bool:
        return life in self.found and self.found[life].verdict in FAULTS

    def _fault_in(self, life: Life, suspects: list[Life], doubtful: list[Life]) -> Verdict | None:
        """An epoch's fault is the restart's, unless epochs without a restart have it too."""
        epochs, around = self.subject.epochs, self._around(life)
        has_skipped = len(around) == 2 and around[1].number > around[0].number + 1
        if has_skipped and self._counts_by_one and not around[0].unlogged:
            return Verdict("lost data", f"epoch {around[0].number + 1} was skipped")
        disturbed = {epoch.number for other in suspects for epoch in self._around(other)}
        calm = [epoch for epoch in epochs.all if epoch.number not in disturbed]
        for epoch in around:
            others = [o for o in suspects if o is not life and epoch in self._around(o)]
            # A restart that has failed on other evidence explains its epoch's fault.
            if any(other not in doubtful for other in others):
                continue
            where = f", here or at {counted(len(others), 'other restart')}" if others else ""
            if epochs.has_lost(epoch) and not any(map(epochs.has_lost, calm)):
                return Verdict("lost data", self._lost(epoch) + where)
            if self._repeats_across(life, epoch) and not any(map(epochs.has_repeated, calm)):
                repeats = f"epoch {epoch.number} repeats {counted(epoch.repeated, self.run.noun)}"
                return Verdict("repeated data", repeats + where)
        return None

    def _repeats_across(self, life: Life, epoch: Epoch) -> bool:
        epochs = self.subject.epochs
        if not epochs.has_repeated(epoch):
            return False
        if self.run.log.has_tokens:
            return True
        return any(first < life.first <= again for _, first, again in epochs.repeats(epoch, 100))

    @functools.cached_property
    def _counts_by_one(self) -> bool:
        """Whether the number of the epoch never skips, except at a restart."""
        starts, epochs = {life.first for life in self.run.chain}, self.subject.epochs.all
        pairs = itertools.pairwise(epochs)
        return all(b.number == a.number + 1 or b.first in starts for a, b in pairs)

    def _is_whole(self, life: Life, epoch: Epoch, suspects: list[Life]) -> bool:
        """A finished epoch may lack records that no other epoch in the log has had yet."""
        epochs = self.subject.epochs
        if not self._is_complete(epoch) or epochs.has_lost(epoch) or epochs.has_repeated(epoch):
            return False
        if self.run.log.has_tokens and not self._has_no_repeated_text(life, epoch):
            return False
        if self._has_known_size(epoch) or self.options.records:
            return self._has_known_size(epoch)
        lacks = epochs.known - epoch.different
        if lacks >= epoch.widest_step:
            return False
        witnesses = [each for each in epochs.all if each is not epoch and self._is_complete(each)]
        if not lacks:
            return bool(witnesses) or self._is_numbered_throughout(epoch)
        # Two epochs that have each lost a step would look like two that drop their last batches.
        # So would one that has, and a last one that was stopped a step before its end.
        witnesses = [each for each in witnesses if each.is_finished]
        return len(witnesses) > 1 or any(
            not any(each.first < other.first <= each.last for other in suspects)
            for each in witnesses
        )

    def _is_complete(self, epoch: Epoch) -> bool:
        """The log's last epoch counts if it has as many records as an earlier one."""
        if epoch.is_finished:
            return epoch.lost < epoch.widest_step
        if self.options.records:
            return not epoch.lost
        if self._has_known_size(epoch):
            return True
        finished = [each for each in self.subject.epochs.all if each.is_finished]
        return any(epoch.different >= each.different for each in finished if not each.unlogged)

    def _has_no_repeated_text(self, life: Life, epoch: Epoch) -> bool:
        """Rows may add up though the data went back, or skipped and then wrapped around."""
        if self.subject.epochs.are_inferred:
            return epoch.size - epoch.different < epoch.widest_step
        return not any(map(self.subject.repeats.has_much_seen_before, (life.first, epoch.last)))

    def _is_numbered_throughout(self, epoch: Epoch) -> bool:
        log = self.run.log
        if log.has_tokens or log.has_text_ids or epoch.widest_step < _FEWEST_IN_A_STEP:
            return False
        ((lowest, highest),) = self.run.db.run("SELECT min(id), max(id) FROM ids")
        return bool(lowest == 0 and highest + 1 == epoch.different)

    def _by_other_differences(self) -> None:
        """Two restarts did one step with other data. The one that nothing confirms is blamed."""
        if self.options.order != "exact":
            return
        for pair in self.subject.redone:
            lives = (pair.later, pair.earlier)
            streams = {self._stream(life) for life in self.found if self._has_failed(life)}
            if not pair.difference or any(self._stream(life) in streams for life in lives):
                continue
            blamed = next((life for life in lives if life.number and life not in self.found), None)
            blamed = blamed or pair.later
            other = pair.earlier if blamed is pair.later else pair.later
            step = pair.difference[0]
            self._differs(blamed, f"step {step:,} has other data in life {other.number + 1}")

    def _without_evidence(self, life: Life) -> Verdict:
        if not life.is_kept and self.options.order == "any":
            return Verdict("confirmed", "a later restart threw all its steps away")
        if not life.is_kept:
            return Verdict("not judged", "nothing confirms its steps, which were all thrown away")
        if life.parent and life.first > life.parent.last + self.run.stride:
            return Verdict("not judged", "the steps before it are not in the log")
        if life.is_kept and self.options.sampling != "replacement":
            epochs = self.subject.epochs
            if epochs.are_inferred and any(each.first == life.first for each in epochs.all[1:]):
                return Verdict(
                    "not judged", "records come again from here: a new epoch, or a rewind"
                )
        if self.options.against and life.first > self.subject.reference.last_step:
            return Verdict("not judged", "the reference ends before it")
        return Verdict("not judged", "no step was done again, and no whole epoch is around it")
