"""Running a program on the subject. What each restart yields goes to the checker."""

import contextlib
import dataclasses
from collections.abc import Sequence

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.resume.checker import Checker, Reference, count_of
from feedcheck.suites.resume.programs import LOADS, SAVE, Move, Program, positions
from feedcheck.suites.resume.training_run import Run
from feedcheck.suites.resume.uninterrupted import TRANSPORTS, Saved, save
from feedcheck.toolkit import (
    ChildGroup,
    Event,
    Frozen,
    NothingCompared,
    Pipeline,
    State,
    dcp_changes,
    elements_of,
    fields_in,
    group_for,
    json_changes,
    other_hash_seed,
)

_LAWS_THAT_NOTE = {
    "after_last": ("resume.exact", "partition.resume"),
    "after_end": ("resume.epoch-end",),
}


class _NoMoreMoves(Exception):
    """What a loader should do after the next move is not settled, so the program ends here."""


class Interpreter:
    def __init__(self, run: Run, program: Program) -> None:
        self._run, self._program = run, program
        self._pipeline: Pipeline
        self._checkpoint: State | None = None
        self._reference = Reference(Event("take"), [])
        # What training has seen since the cut, and how many of these takes the checkpoint holds.
        self._takes: list[Event] = []
        self._saved_takes = self._loaded_takes = 0
        self._is_judged = self._has_just_saved = False
        # Each state that went through a store, with the state that dcp loaded it into.
        self._stored: list[tuple[State, State | None]] = []
        # The rest is for a program that compares one stream.
        self._flows = False
        self._horizon = 0
        self._epoch_ends: list[int] = []
        self._has_set_epoch = False
        self._leaves: list[int] = []

    def resume(self, saved: Saved) -> None:
        """Make the moves that follow the first save."""
        self._checkpoint, self._reference, self._run.keeps_digests = saved
        self._is_judged = True
        self._make(self._program.moves[1:])

    def train(self, beyond: int, *, flows: bool) -> list[Frozen]:
        """Make all moves, and compare `beyond` more elements. Returns the uninterrupted stream.

        If it `flows`, reading goes on into later epochs.
        """
        moves = self._program.moves
        self._pipeline = self._run.start().open()
        self._flows, self._horizon = flows, self._program.length + beyond
        # Every loader leaves its epoch at the same positions. One that has just been loaded has no
        # loop to leave, and after a `finish` the positions are not known beforehand.
        if flows and self._pipeline.has_epochs and not positions(moves, "finish"):
            self._leaves = sorted({*positions(moves, "leave")} - {0, *positions(moves, "save")})
        self._make(moves)
        return elements_of(self._reference.rest)

    def _make(self, moves: Sequence[Move]) -> None:
        try:
            with contextlib.suppress(_NoMoreMoves):
                for move in moves:
                    self._do(move)
            self._judge()
        except Violation as violation:
            self._explain(violation)
            raise

    def _do(self, move: Move) -> None:
        if move.do in LOADS:
            self._load(move)
        elif move.do == "save":
            self._save(move)
        elif move.do == "open":
            self._pipeline.open()
        elif self._program.compares != "stream":
            self._hop(move.count)
        elif move.do == "take":
            self._read(move.count)
        elif move.do == "finish" and not self._pipeline.is_flowing:
            count = min(move.count + 1, self._horizon - count_of(self._takes))
            self._takes.append(self._pipeline.take(count, self._name))
        self._has_just_saved = move.do == "save"

    def _save(self, move: Move) -> None:
        run, is_stream = self._run, self._program.compares == "stream"
        is_past_the_end = is_stream and self._pipeline.ended
        if is_past_the_end and not run.subject.holds("resume.epoch-end", run.case):
            return
        self._checkpoint, self._saved_takes = save(run, self._pipeline, move), len(self._takes)

    def _hop(self, count: int) -> None:
        """Read within the pass, as long as the loader cannot be at its end by surprise."""
        may_lose = self._run.options.may_lose
        loss = may_lose * (self._pipeline.restarts + 1) + 1 if may_lose else 0
        if count_of(self._takes) + count + loss > count_of(self._reference.rest):
            raise _NoMoreMoves
        self._takes.append(self._pipeline.take(count, "got"))
        if self._pipeline.ended:
            raise _NoMoreMoves

    def _read(self, count: int) -> None:
        position = count_of(self._takes)
        end = min(position + count, self._horizon)
        if end <= position:
            return
        read = self._pipeline.flow if self._flows else self._pipeline.take
        for stop in [*(leave for leave in self._leaves if position < leave < end), end]:
            if position in self._leaves:
                self._pipeline.leave_epoch()
            self._takes.append(read(stop - position, self._name))
            position = stop

    @property
    def _name(self) -> str:
        return "got" if self._reference.rest else "expected"

    def _load(self, move: Move) -> None:
        if self._checkpoint is None:
            self._save(SAVE)
        is_in_place = move.do == "rewind" and not move.detour
        # A loader that has just saved is judged by what its state resumes to.
        if is_in_place or not (self._has_just_saved and self._reference.rest):
            self._judge()
        if (state := self._checkpoint) is None or self._is_ambiguous(state):
            raise _NoMoreMoves
        del self._takes[self._saved_takes :]
        self._loaded_takes = self._saved_takes
        if move.via == "process":
            self._judge_elsewhere(state)
            return
        self._is_judged = False
        checkpoint = state
        if move.via == "json":
            self._stored.append((state, None))
        if move.via != "dcp":
            state = state.through(self._run.recorder, *TRANSPORTS[move.via], rank=self._run.rank)
        if not is_in_place:
            self._pipeline = self._new_pipeline(move, checkpoint)
        if move.via == "dcp":
            own = self._pipeline.save(copied=False)
            self._stored.append((state, own))
            state = state.through_dcp(self._run.recorder, own)
        self._pipeline.load(state)
        self._pipeline.drops_one = self._run.sabotaged and self._program.starts == "at the end"

    def _new_pipeline(self, move: Move, checkpoint: State) -> Pipeline:
        run = self._run
        pipeline = run.start("used") if move.detour else run.restart()
        for step in [Move("peek")] if move.do == "peek-and-restart" else move.detour:
            if step.do == "peek":
                pipeline.save(copied=False)
            elif step.do == "load":
                pipeline.load(checkpoint.through(run.recorder, "copy"))
            elif step.do == "finish" and not pipeline.is_flowing:
                pipeline.take(step.count + 1)
            else:
                pipeline.flow(step.count)
        return pipeline

    def _is_ambiguous(self, state: State) -> bool:
        """Which epoch to set at the end of one is a convention, which resume.epochs judges."""
        position = count_of(self._takes[: self._saved_takes])
        is_at_an_end = position in self._epoch_ends and self._pipeline.has_epochs
        if is_at_an_end and (self._has_set_epoch or not self._flows):
            return True
        # What was lost may have brought the loader to the end, where that convention holds.
        loss = self._run.options.may_lose * (state.restarts + 1)
        return bool(loss) and any(end - position <= loss for end in self._epoch_ends)

    def _judge(self) -> None:
        """Read the current loader on, as far as the uninterrupted one was read."""
        if self._is_judged:
            return
        self._is_judged = True
        if self._program.compares != "stream":
            self._judge_passes()
        elif self._reference.rest:
            self._read(self._horizon)
            self._require_first_pass(self._pipeline.restarts)
        else:
            self._read_the_reference()

    def _read_the_reference(self) -> None:
        first = self._pipeline
        self._read(self._horizon)
        self._reference, length = Reference(Event("take"), [*self._takes]), count_of(self._takes)
        ends = [*first.epoch_ends, length] if first.ended else first.epoch_ends
        self._epoch_ends, self._has_set_epoch = [end for end in ends if end], first.has_set_epoch
        if self._flows and first.has_epochs and not self._run.recorder.raised:
            # It may have given up after many empty epochs, which a later loader would get past.
            if not length:
                raise NothingCompared("the first epochs are all empty")
            self._horizon = length

    def _judge_passes(self) -> None:
        run, restored, reference = self._run, self._pipeline, self._reference
        self._read_the_rest(restored)
        is_at_a_start = self._program[1:] == ("epochs", "at the cut") and not run.case.cut
        if is_at_a_start and run.case.epoch:
            # A generator begins only at its first next(). Till then its state is the last epoch's.
            got = count_of(self._takes)
            if not got or (reference.has_set_epoch and got < count_of(reference.rest)):
                raise SetAside("until the first element, the state is that of the last epoch's end")
        went_on = self._require_first_pass(restored.restarts)
        is_wanted = self._program.compares == "epochs" or run.case.ended or run.case.epochs_after
        if is_wanted and reference.following and not went_on:
            got_next = restored.next_epoch().take(run.window + run.case.cut, "got")
            run.recorder.require_same(*self._checker.next_epoch(got_next))
        self._require_epochs(run.read_epochs(restored, len(reference.epochs_after), "got"))

    def _read_the_rest(self, restored: Pipeline) -> None:
        run, reference = self._run, self._reference
        is_at_end = reference.is_at_end(count_of(self._takes[: self._loaded_takes]))
        if is_at_end or (run.options.may_lose and reference.following):
            count = run.window + run.case.cut - count_of(self._takes[self._loaded_takes :])
        else:
            count = count_of(reference.rest) - count_of(self._takes)
            if reference.rest[-1].ended or run.recorder.raised:
                count += run.window  # to see elements that should not be there
        self._takes.append(restored.take(count, "got"))

    def _judge_elsewhere(self, state: State) -> None:
        """That interpreter never runs a saved loader, so it has only the state to go by."""
        run, environments = self._run, [other_hash_seed(0)]
        sent = Saved(state.through(run.recorder, "dumps"), self._reference, run.keeps_digests)
        group = group_for("resume.process", lambda: ChildGroup(environments))
        call = (run.case, None, Interpreter._read_here, self._program, sent, run.drops_all)
        on_rank = type(run.subject).on_rank
        ((self._takes, later),) = run.subject.in_processes(group, environments, on_rank, [call])
        self._require_first_pass(state.restarts + 1)
        self._require_epochs(later)

    @staticmethod
    def _read_here(
        run: Run, program: Program, sent: Saved, drops_all: bool
    ) -> tuple[list[Event], list[Event]]:
        self, run.drops_all = Interpreter(run, program), drops_all
        state, self._reference, run.keeps_digests = sent
        restored = run.restart().load(state.through(run.recorder, "loads"))
        self._read_the_rest(restored)
        return self._takes, run.read_epochs(restored, len(self._reference.epochs_after), "got")

    @property
    def _checker(self) -> Checker:
        return Checker(self._reference, self._run.options, self._run.recorder.equality)

    def _require_first_pass(self, restarts: int) -> bool:
        """Returns whether the loader went straight into the next epoch."""
        run, checker, state = self._run, self._checker, self._checkpoint
        earlier, got = self._takes[: self._loaded_takes], self._takes[self._loaded_takes :]
        if (is_retry := checker.waits_for_set_epoch(earlier, got)) and state:
            state = state.through(run.recorder, "copy", rank=run.rank)
            again = run.restart().load(dataclasses.replace(state, epoch=state.epoch + 1))
            got = [again.take(run.window + run.case.cut, "got")]
        for comparison in checker.first_pass(earlier, got, restarts, is_retry):
            run.recorder.require_same(*comparison)
        if self._reference.is_at_end(count_of(earlier)):
            self._note_convention(got)
        return checker.went_on(earlier, got, restarts)

    def _require_epochs(self, got: Sequence[Event]) -> None:
        for comparison in self._checker.epochs_after(got):
            self._run.recorder.require_same(*comparison)

    def _note_convention(self, got: Sequence[Event]) -> None:
        """Both conventions pass by default, so the report says which one the loader follows."""
        run, reference, first = self._run, self._reference, elements_of(got)
        option, epoch = reference.convention, elements_of([reference.before, *reference.rest])
        if run.subject.trial.law not in _LAWS_THAT_NOTE[option] or run.sabotaged:
            return
        if getattr(run.options, option) != "either" or len(epoch) < 2:
            return
        when = "its last element" if option == "after_last" else "StopIteration"
        seen = "the next epoch" if first else "an empty pass"
        text = f"a state saved after {when} resumes to {seen}"
        if first == epoch:
            text += (
                ", which has the same elements, so a replay of the finished epoch would pass too. "
                f"If it should resume to nothing, --set {option}=empty"
            )
        # A short shuffled epoch can equal the next by chance, so one that differs has the say.
        if first != epoch or option not in run.subject.notes:
            run.subject.note(option, text)

    def _explain(self, violation: Violation) -> None:
        """Add what a store did to the state, or raise what settles the case in another way."""
        run, options = self._run, self._run.options
        if violation.kind == "raised" and self._leaves and not self._reference.rest:
            raise SetAside("an epoch cannot be left unfinished, and the loader says so") from None
        is_a_count = violation.kind == "lost" and options.may_lose and not options.id_field
        if is_a_count and len(fields := fields_in(elements_of(self._reference.rest))) > 1:
            raise CannotJudge(
                f"may_lose counts records, and several fields have integers "
                f"({', '.join(sorted(fields)[:6])}). Name one with --set id_field=PATH."
            ) from None
        for state, own in self._stored:
            if own is None and violation.kind == "raised" and not options.uses("json"):
                # An exception is an honest answer to JSON: it loses nothing silently.
                with run.aside() as other, other.recorder.may_raise() as errors:
                    other.restart().load(state.through(other.recorder, "json")).take(1)
                if errors:
                    reason = f"the state cannot go through JSON, and says so ({errors[0]})"
                    raise SetAside(reason) from None
        for state, own in self._stored[-1:]:
            changes = dcp_changes(state.value, own.value) if own else json_changes(state.value)
            violation.evidence.details += changes
