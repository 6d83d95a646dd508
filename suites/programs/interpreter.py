"""Running a program on the user's loaders. The interpreter records, and the checkers judge."""

import contextlib
import dataclasses
import sys

from feedcheck.core import SetAside, Violation
from feedcheck.suites.programs.checker import Rules
from feedcheck.suites.programs.language import (
    LAST_REQUIRED_EPOCH,
    PEEK,
    SAVE,
    Move,
    Program,
    elements_read,
    positions,
)
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.transcript import Restart, Transcript, Uninterrupted, count_of
from feedcheck.toolkit import Event, NothingCompared, Pipeline, Refused, State

ENDLESS = "the stream does not end, so it has no epochs to judge"
_LONGEST_EPOCH = 1_000_000
_TRANSPORTS = {
    "": ["copy"],
    "live": [],
    "json": ["json"],
    "pickle": ["dumps", "loads"],
    "torch-save": ["torch-save"],
}


class _EndOfProgram(Exception):
    """No rule says what the loader should do in the next move, so the moves end here."""


def execute(loaders: Loaders, program: Program, start: Transcript | None = None) -> Transcript:
    """Run a program. With `start`, run only the moves from the first load on."""
    interpreter = Interpreter(loaders, program, start)
    if start is None:
        interpreter.run_first_loader()
    interpreter.run_restarts()
    return interpreter.transcript


def passed_through(loaders: Loaders, state: State, via: str) -> State:
    return state.through(loaders.recorder, *_TRANSPORTS[via], rank=loaders.rank)


class Interpreter:
    def __init__(self, loaders: Loaders, program: Program, start: Transcript | None = None) -> None:
        self.transcript = start or Transcript()
        self._loaders, self._recorder, self._program = loaders, loaders.recorder, program
        self._loader: Pipeline
        self._last_move = ""
        # This is the number of takes at the last load, until that loader has been read on.
        self._unread_load: int | None = None
        # A loader may empty the state that it loads, so a second try needs an untouched copy.
        self._spare_states: dict[str, State] = {}
        # In a "stream" program, these are positions in the stream. No loader reads past the
        # horizon, and every loader breaks out of its epoch at each of the breaks.
        self._horizon = sys.maxsize
        self._breaks: list[int] = []
        self._epoch_ends: list[int] = []
        loaders.elements_to_keep = elements_read(program.moves) + program.window
        if start:
            loaders.keeps_digests = start.keeps_digests

    def run_first_loader(self) -> Transcript:
        """Make the moves before the first load, and read on to see what restarts must yield."""
        program, moves = self._program, self._program.moves
        self._loader = self._loaders.new(program.setup)
        # A loader that has just been loaded has no loop to leave, and after a `finish` the
        # positions are not known beforehand.
        if program.crosses_epochs and self._loader.has_epochs and not positions(moves, "finish"):
            self._breaks = sorted({*positions(moves, "leave")} - {0, *positions(moves, "save")})
        try:
            with contextlib.suppress(_EndOfProgram):
                for move in moves[: program.first_load]:
                    self._make(move)
            if program.compares != "nothing":
                self._read_the_reference()
        except Violation as violation:
            if excuse := self._excuse_for(violation):
                raise Refused(f"{excuse}: {violation.evidence.details[0]}") from None
            raise
        self.transcript.keeps_digests = self._loaders.keeps_digests
        return self.transcript

    def run_restarts(self) -> None:
        """Make the moves from the first load on, and read the last loader on."""
        with contextlib.suppress(_EndOfProgram):
            for move in self._program.moves[self._program.first_load :]:
                self._make(move)
        self._read_on()

    def _excuse_for(self, violation: Violation) -> str:
        """Return why an exception from the uninterrupted loader is no fault, or else ""."""
        was_saving = self._recorder.history.events[-1].do in ("save", "transport")
        if violation.kind != "raised" or was_saving:
            return ""
        if self._loader.epoch > LAST_REQUIRED_EPOCH:
            return "the loader cannot be read for that many epochs"
        return "the loader raises if an epoch is left unfinished" if self._breaks else ""

    def _make(self, move: Move) -> None:
        with self._recorder.may_raise(bool(move.excuse)) as errors:
            match move.do:
                case "take":
                    self._take(move)
                case "skip":
                    self._loader.take(move.count)
                case "finish":
                    self._finish(move)
                case "laps":
                    subject = self._loaders.subject
                    self.transcript.takes += subject.read_laps(self._loaders, move.count)
                case "length":
                    if (length := self._loader.length("claimed")) is None:
                        raise _EndOfProgram
                    self.transcript.lengths.append(length)
                case "skip-epochs":
                    self._skip_epochs(move.count)
                case "next-epoch" | "leave":
                    self._go_to_next_epoch(move)
                case "open":
                    self._loader.open()
                case "peek":
                    self._peek()
                case "save":
                    self._save(move)
                case _:
                    self._load(move)
        if errors:
            raise Refused(f"{move.excuse}: {errors[0]}")
        self._last_move = move.do

    def _name_for(self, move: Move) -> str:
        if move.name:
            return move.name.format(rank=self._loaders.rank, epoch=self._loader.epoch)
        if self.transcript.reference:
            return "got"
        return "expected" if self.transcript.checkpoint else "before"

    def _take(self, move: Move) -> None:
        loader, reference = self._loader, self.transcript.reference
        stays_in_pass = self._program.compares == "pass"
        if stays_in_pass and reference:
            # A loader that may lose records must not come to its end by surprise.
            may_lose = self._loaders.options.may_lose
            margin = may_lose * (loader.restarts + 1) + 1 if may_lose else 0
            if move.count + margin > self._left_of(reference):
                raise _EndOfProgram
        self._read(move.count, self._name_for(move))
        if stays_in_pass and loader.ended:
            if reference:
                raise _EndOfProgram
            if self._loaders.rank is None:  # One rank may have fewer steps than another.
                raise Refused("the stream ended before the save: do the loaders share an iterator?")

    def _read(self, count: int, name: str) -> None:
        loader, takes = self._loader, self.transcript.takes
        position = count_of(takes)
        end = max(min(position + count, self._horizon), position)
        read = loader.flow if self._program.crosses_epochs else loader.take
        for stop in [*(each for each in self._breaks if position < each < end), end]:
            if position in self._breaks and position < stop:
                loader.leave_epoch()
            takes.append(read(stop - position, name))
            position = stop

    def _left_of(self, reference: Uninterrupted) -> int:
        """Return how many more elements the first loader yielded than training has seen."""
        return count_of([*reference.before, *reference.rest]) - count_of(self.transcript.takes)

    def _finish(self, move: Move) -> None:
        loader, takes = self._loader, self.transcript.takes
        if loader.is_flowing:  # Its iterator goes on into the next epoch by itself.
            return
        count = min(move.count + 1, self._horizon - count_of(takes))
        takes.append(loader.take(count, self._name_for(move)))
        if self._program.compares == "pass" and not (loader.ended or self._recorder.raised):
            raise SetAside(ENDLESS, unavailable=True)

    def _skip_epochs(self, count: int) -> None:
        for _ in range(count if self._loader.has_epochs else 0):
            if not (self._loader.take(_LONGEST_EPOCH).ended or self._recorder.raised):
                raise Refused("an earlier epoch does not end")
            self._loader.next_epoch().open()

    def _go_to_next_epoch(self, move: Move) -> None:
        loader = self._loader
        if self._program.compares == "stream":  # `_read` leaves the epoch, at the breaks.
            return
        if loader.has_epochs and move.do == "leave":
            loader.leave_epoch()
        elif loader.has_epochs and (loader.ended or self._recorder.raised):
            loader.next_epoch()
        elif move.do == "next-epoch":
            raise _EndOfProgram

    def _peek(self) -> None:
        loader = self._loader
        # resume.epoch-end judges whether a finished loader can be saved.
        with self._recorder.may_raise(loader.ended):
            loader.save(copied=False)
        loader.drops_one = self._program.setup.sabotage.drops_one_after == "peek"

    def _save(self, move: Move) -> None:
        if self._program.saves_after_the_end or not self._loader.ended:
            state = self._loader.save(copied=False)
            self.transcript.checkpoint = passed_through(self._loaders, state, move.via)
            self.transcript.takes_at_checkpoint = len(self.transcript.takes)

    def _load(self, move: Move) -> None:
        transcript = self.transcript
        is_in_place = move.do == "rewind" and not move.detour
        # A loader that has just saved is judged by what its state resumes to.
        if is_in_place or self._last_move != "save":
            self._read_on()
        if (state := transcript.checkpoint) is None or self._is_near_an_epoch_end(state):
            raise _EndOfProgram
        del transcript.takes[transcript.takes_at_checkpoint :]
        self._unread_load = None
        if move.via == "live" and self._may_be_tried_twice():
            self._spare_states[state.name] = passed_through(self._loaders, state, "")
        if move.via == "json":
            transcript.stored.append((state, None))
        if move.via != "dcp":
            state = passed_through(self._loaders, state, move.via)
        if not is_in_place:
            self._loader = self._loader_for(move)
        if move.via == "dcp":
            own = self._loader.save(copied=False)
            transcript.stored.append((state, own))
            state = state.through_dcp(self._recorder, own)
        self._loader.load(state)
        self._loader.drops_one = self._program.setup.sabotage.drops_one_after == "load"
        self._unread_load = len(transcript.takes)

    def _may_be_tried_twice(self) -> bool:
        """Return whether the coming restart may be repeated with the next epoch set."""
        reference, takes = self.transcript.reference, self.transcript.takes
        if not (reference and reference.has_set_epoch):
            return False
        return reference.is_at_end(takes[len(reference.before) :])

    def _loader_for(self, load: Move) -> Pipeline:
        """Build the loader that is to get the checkpoint, and make the load's detour on it."""
        loaders, setup, state = self._loaders, self._program.setup, self.transcript.checkpoint
        if load.detour:
            loader = loaders.new(setup._replace(label="used"))
        else:
            loader = loaders.for_restart(setup)
        for move in [PEEK] if load.do == "peek-and-restart" else load.detour:
            if move.do == "peek":
                loader.save(copied=False)
            elif move.do == "load" and state:
                loader.load(passed_through(loaders, state, ""))
            elif move.do == "finish" and not loader.is_flowing:
                loader.take(move.count + 1)
            else:
                loader.flow(move.count)
        return loader

    def _is_near_an_epoch_end(self, state: State) -> bool:
        """Return whether a "stream" program would need a convention to resume from this state."""
        transcript, program, ends = self.transcript, self._program, self._epoch_ends
        position = count_of(transcript.takes[: transcript.takes_at_checkpoint])
        is_at_an_end = position in ends and self._loader.has_epochs
        if is_at_an_end and (self._loader.has_set_epoch or not program.crosses_epochs):
            return True
        # The records that a restart may lose could bring the loader to the end of its epoch.
        loss = self._loaders.options.may_lose * (state.restarts + 1)
        return bool(loss) and any(end - position <= loss for end in ends)

    def _read_the_reference(self) -> None:
        transcript, program, loader = self.transcript, self._program, self._loader
        later_moves = program.moves[program.first_load :]
        if later_moves and not transcript.checkpoint:
            self._save(SAVE)
        to_come = elements_read(later_moves)
        horizon = count_of(transcript.takes) + to_come + program.window
        self._read(to_come + program.window, "expected")
        saved = transcript.takes_at_checkpoint
        before, rest = transcript.takes[:saved], transcript.takes[saved:]
        if program.compares == "stream":
            transcript.reference = Uninterrupted(before, rest)
            self._note_the_streams_ends(horizon)
            return
        may_reach_the_end = count_of(rest) <= to_come + 2 * self._loaders.options.may_lose
        following = self._read_following(may_reach_the_end) if loader.has_epochs else []
        traits = loader.has_epochs, loader.has_set_epoch
        transcript.reference = Uninterrupted(before, rest, following, *traits)
        if Move("save", via="live") in program.moves:
            with self._recorder.may_raise():  # A later save may write into the same object.
                loader.save(copied=False)

    def _note_the_streams_ends(self, horizon: int) -> None:
        loader, length = self._loader, count_of(self.transcript.takes)
        ends = [*loader.epoch_ends, length] if loader.ended else loader.epoch_ends
        self._epoch_ends, self._horizon = [end for end in ends if end], horizon
        if self._program.crosses_epochs and loader.has_epochs and not self._recorder.raised:
            if not length:
                raise NothingCompared("the first epochs are all empty")
            # The reading may have stopped after many empty epochs, which a restart would get past.
            self._horizon = length

    def _read_following(self, may_reach_the_end: bool) -> list[Event]:
        """Read the first loader's later epochs, as far as a restart may get."""
        wanted = self._program.epochs_after
        if not may_reach_the_end:
            return self._read_epochs(wanted, "next_epoch")
        following: list[Event] = []
        # Unless the program asks for a next epoch, the loader need not have one.
        with self._recorder.may_raise(not wanted):
            following += self._read_epochs(1, "next_epoch")
            if wanted and following and not following[0].count:
                following += self._read_epochs(1, "next_epoch")
        return following

    def _read_epochs(self, count: int, name: str) -> list[Event]:
        takes: list[Event] = []
        while len(takes) < count and (self._loader.ended or self._recorder.raised):
            takes.append(self._loader.next_epoch().take(self._pass_limit, name))
        return takes

    @property
    def _pass_limit(self) -> int:
        """Return how many elements to ask for, to read a whole pass and see any surplus."""
        transcript = self.transcript
        return self._program.window + count_of(transcript.takes[: transcript.takes_at_checkpoint])

    def _read_on(self) -> None:
        """Read a restarted loader as far as the first loader was read, and record the restart."""
        transcript, reference, loaded = (
            self.transcript,
            self.transcript.reference,
            self._unread_load,
        )
        if loaded is None or reference is None:
            return
        self._unread_load = None
        earlier = transcript.takes[len(reference.before) : loaded]
        count = self._left_of(reference)
        if self._program.compares == "stream":
            count = self._horizon
        elif reference.is_at_end(earlier) or (
            self._loaders.options.may_lose and reference.following
        ):
            count = self._pass_limit - count_of(transcript.takes[loaded:])
        elif reference.rest[-1].ended or self._recorder.raised:
            count += self._program.window  # Elements that should not be there must show too.
        self._read(count, "got")
        restart = Restart(earlier, transcript.takes[loaded:], self._loader.restarts)
        rules = Rules(reference, self._loaders.options, self._recorder.equality)
        if rules.may_need_next_epoch_set(restart):
            restart.got, restart.had_next_epoch_set = [self._try_with_next_epoch_set()], True
        transcript.restarts.append(restart)
        if not rules.began_the_next_epoch(restart):
            count = min(self._program.epochs_after, len(reference.following))
            restart.later_epochs = self._read_epochs(count, "got")

    def _try_with_next_epoch_set(self) -> Event:
        saved = self.transcript.checkpoint
        assert saved
        state = self._spare_states.pop(saved.name, None) or passed_through(self._loaders, saved, "")
        loader = self._loaders.for_restart(self._program.setup)
        loader.load(dataclasses.replace(state, epoch=state.epoch + 1))
        return loader.take(self._pass_limit, "got")
