"""The state machine: generated programs of steps, saves and restarts, against one stream."""

import contextlib
from collections.abc import Iterator

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside, law
from feedcheck.suites.resume import further_pipelines as further
from feedcheck.suites.resume import required_cases as required
from feedcheck.suites.resume.cases import Cut, Move, Program
from feedcheck.suites.resume.laws import EXACT, json_may_be_refused, of_a_run
from feedcheck.suites.resume.required_cases import WHOLE_REST_UP_TO, WINDOW
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import Event, NothingCompared, State

_LAW_OF = {"json": "json", "pickle": "pickle", "peek-and-restart": "peek", "rewind": "rewind"}
# The laws that judge a move by itself, with that move.
_RELIED_ON = {
    "json": "states through JSON",
    "pickle": "states through pickle",
    "peek": "asking a new pipeline for its state",
    "rewind": "loads into a used pipeline",
    "chain": "saves after a restart",
    "recheckpoint": "saves straight after a load",
    "observe": "second saves of one pipeline",
    "epochs": "steps into later epochs",
    "epoch-end": "saves after StopIteration",
}

_SAVE, _RESTART = Move("save"), Move("restart")
_OPENINGS = [
    [Move("take", 1), _SAVE, _RESTART] * 8,
    [Move("take", 1), _SAVE, Move("take", 2), _SAVE, Move("take", 1), _RESTART],
    [Move("take", 3), _SAVE, Move("take", 1), Move("restart", via="json")] * 4,
]


def allowed(subject: Resumable, case: Program) -> Program:
    """The program without the moves whose own laws do not hold."""
    broken = {name for name in _RELIED_ON if not subject.holds(f"resume.{name}", case)}
    for name in sorted(broken):
        subject.not_reached(f"{_RELIED_ON[name]}, since resume.{name} failed or is left out")
    if subject.options.json == "off":
        broken.add("json")
        subject.not_reached(f"{_RELIED_ON['json']}, since option json is off")
    moves: list[Move] = []
    restored = taken = saved = False
    for move in case.moves:
        if move.do == "take":
            taken = taken or move.count > 0
        elif move.do == "save":
            own_law = ("chain" if taken else "recheckpoint") if restored else ""
            if own_law in broken or (saved and "observe" in broken):
                continue
            saved = True
        else:
            move = replace(move, via="") if _LAW_OF.get(move.via) in broken else move
            move = replace(move, do="restart") if _LAW_OF.get(move.do) in broken else move
            restored, taken, saved = True, False, True
        moves.append(move)
    return replace(case, moves=moves)


def _programs(subject: Resumable) -> st.SearchStrategy[Program]:
    takes = st.builds(Move, st.just("take"), st.integers(1, 3) | st.integers(1, 40))
    restarts = st.builds(
        Move,
        st.sampled_from(["restart", "peek-and-restart", "rewind"]),
        via=st.sampled_from(["", "json", "pickle"]),
    )
    # Rounds make saves and restarts meet far more often than single moves would.
    parts = (takes, st.just(_SAVE), takes, restarts)
    rounds = st.tuples(*(st.none() | part for part in parts)) | st.tuples(*parts[:2], restarts)
    moves = st.lists(rounds, min_size=1, max_size=8).map(
        lambda drawn: [move for each in drawn for move in each if move]
    )
    return st.builds(
        lambda case, drawn: case.to(Program, moves=drawn), further.pipelines(subject), moves
    )


def _required(subject: Resumable) -> Iterator[Program]:
    for index, case in enumerate(required.required_pipelines(subject)):
        stream, programs = subject.stream(case), _OPENINGS[1:] if index else [*_OPENINGS]
        if stream.ends and stream.has_epochs and stream.length <= OWN_DATA_LIMIT:
            epoch, step = Move("take", stream.length), Move("take", 1)
            last = Move("peek-and-restart", via="pickle")
            programs.append([step, _SAVE, _RESTART, epoch, _SAVE, _RESTART])
            if not index:
                programs.append([epoch, step, _SAVE, step, Move("rewind"), epoch, _SAVE, last])
        for cut in (cut for cut in subject.options.named_cuts if cut <= stream.last_cut):
            programs.append([Move("take", cut), _SAVE, _RESTART, Move("take", 1), _SAVE, _RESTART])
        for moves in programs:
            yield allowed(subject, required.cut_at(subject, case, 0).to(Program, moves=moves))


def _sweep(subject: Resumable, case: Program) -> list[Program]:
    if not further.is_affordable(subject, case):
        return []
    # Each restart reads to the horizon, so a program with many gets a near one.
    is_busy = sum(move.do not in ("take", "save") for move in case.moves) > 2
    if is_busy and required.can_hash(subject) and further.likely_length(subject, case) > 2 * WINDOW:
        case = replace(case, window=2 * WINDOW)
    return [allowed(subject, case)]


def _boundary(subject: Resumable) -> Iterator[Program]:
    for case in further.boundary_pipelines(subject):
        yield from (case.to(Program, moves=moves) for moves in _OPENINGS)
    # A state may go wrong only after many saves. One pass tells which counts are worth a program.
    case = required.with_records(required.first_pipeline(subject)[0], further.LONG_RUN)
    if required.can_hash(subject) and further.is_affordable(subject, case):
        with contextlib.suppress(SetAside):
            steps, seconds = further.LONG_RUN, subject.seconds_left() / 4
            found = required.suspects(
                subject, replace(case, window=2), range(steps), steps, (), seconds
            )
            for cut in found[0][:2]:
                yield case.to(Program, moves=[_SAVE, *[Move("take", 1), _SAVE] * cut, _RESTART])


def _smaller(subject: Resumable, case: Program) -> Iterator[Program]:
    for pipeline in further.smaller_pipelines(subject, case):
        yield pipeline.to(Program, moves=case.moves)
    for size in (3, 1):
        for index in reversed(range(len(case.moves))):
            yield replace(case, moves=case.moves[:index] + case.moves[index + size :])


def _premises(subject: Resumable, case: Program) -> Iterator[Cut]:
    yield case.to(Cut)  # first, since the stream may be known not to read at all
    stream = subject.stream(case)
    lap = max(stream.last_cut, 1)
    for position in case.positions():
        yield case.to(Cut, cut=(position - 1) % lap + 1 if position and stream.ends else position)


PROGRAMS: Cases[Resumable, Program] = Cases(
    _programs, _boundary, _sweep, _smaller, _premises, required=_required
)


@law("resume.machine", PROGRAMS, needs=EXACT, after=[f"resume.{name}" for name in _RELIED_ON])
@of_a_run
def machine(run: Run, case: Program) -> None:
    """Any sequence of steps, saves and restarts yields the uninterrupted stream."""
    trainer = _Trainer(run, allowed(run.subject, case))
    for move in trainer.case.moves:
        if move.do == "take":
            trainer.take(move.count)
        elif move.do == "save":
            trainer.save()
        else:
            trainer.restart(move)
    trainer.require_uninterrupted()


class _Trainer:
    """Its model is the stream of its first pipeline, read on past the first restart."""

    def __init__(self, run: Run, case: Program) -> None:
        self.case, self._run, subject = case, run, run.subject
        self._pipeline = self._first = run.start().open()
        # In any order, only a whole pass can be compared, and only from its start.
        in_order = not run.options.any_order
        self._across_epochs = in_order and subject.holds("resume.epochs", case)
        beyond = (
            min(subject.stream(case).last_cut, WHOLE_REST_UP_TO) + 2 if in_order else run.window
        )
        self._horizon = sum(move.count for move in case.moves) + min(beyond, run.window)
        self._model: list[Event] | None = None
        self._epoch_ends: list[int] = []
        self._takes: list[Event] = []
        self._checkpoint: tuple[State, list[Event]] | None = None

    def take(self, count: int) -> None:
        read = self._pipeline.flow if self._across_epochs else self._pipeline.take
        if (count := min(count, self._horizon - _length(self._takes))) > 0:
            self._takes.append(read(count, "got" if self._model else "expected"))

    def save(self) -> None:
        if not self._pipeline.ended or self._run.subject.holds("resume.epoch-end", self.case):
            self._checkpoint = (self._pipeline.save(), list(self._takes))

    def restart(self, move: Move) -> None:
        if self._checkpoint is None:
            self.save()
        self.require_uninterrupted()
        if self._checkpoint is None:
            return
        state, takes = self._checkpoint
        # Which epoch to set after the last element is a convention, which resume.epochs judges.
        is_ambiguous = self._first.has_set_epoch or not self._across_epochs
        if _length(takes) in self._epoch_ends and self._first.has_epochs and is_ambiguous:
            return
        loss = self._run.options.may_lose * (state.restarts + 1)
        if loss and any(end - _length(takes) <= loss for end in self._epoch_ends):
            return  # what was lost may have brought it to the end, where that convention holds
        state = self._carried(state, move)
        if move.do != "rewind":
            self._pipeline = self._run.restart()
        if move.do == "peek-and-restart":
            self._pipeline.save(copied=False)
        self._pipeline.load(state)
        self._takes = list(takes)

    def require_uninterrupted(self) -> None:
        """Read the current pipeline on to the horizon. The first one to get there is the model."""
        self.take(self._horizon)
        if self._model is not None:
            self._run.recorder.require_same(
                self._model, self._takes, restarts=self._pipeline.restarts
            )
            return
        self._model, length = list(self._takes), _length(self._takes)
        ends = [*self._first.epoch_ends, length] if self._first.ended else self._first.epoch_ends
        self._epoch_ends = [end for end in ends if end]
        if self._across_epochs and self._first.has_epochs and not self._run.recorder.raised:
            # It may have given up after many empty epochs, which a later pipeline would get past.
            if not length:
                raise NothingCompared("the first epochs are all empty")
            self._horizon = length

    def _carried(self, state: State, move: Move) -> State:
        run = self._run
        if move.via == "json":
            try:
                with run.aside() as other, json_may_be_refused(other):
                    other.restart().load(state.through(other.recorder, "json")).take(1)
            except SetAside as refusal:
                run.subject.not_reached(f"{_RELIED_ON['json']}: {refusal}")
                return state.through(run.recorder, "copy")
        transports = {"": ["copy"], "json": ["json"], "pickle": ["dumps", "loads"]}[move.via]
        return state.through(run.recorder, *transports)


def _length(takes: list[Event]) -> int:
    return sum(take.count for take in takes)
