"""The state machine: generated programs of steps, saves and restarts, against one stream."""

from collections.abc import Iterator

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside, law
from feedcheck.suites.resume import strategies
from feedcheck.suites.resume.cases import Cut, Move, Program
from feedcheck.suites.resume.laws import EXACT
from feedcheck.suites.resume.states import State
from feedcheck.suites.resume.steps import json_may_be_refused
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit.elements import Frozen

_LAW_OF = {"json": "json", "pickle": "pickle", "peek-and-restart": "peek", "rewind": "rewind"}
_RELIED_ON = [*_LAW_OF.values(), "chain", "recheckpoint", "observe", "epochs", "epoch-end"]

_SAVE, _RESTART = Move("save"), Move("restart")
_OPENINGS = [
    [Move("take", 1), _SAVE, _RESTART] * 8,
    [Move("take", 1), _SAVE, Move("take", 2), _SAVE, Move("take", 1), _RESTART],
    [Move("take", 3), _SAVE, Move("take", 1), Move("restart", via="json")] * 4,
]


def allowed(subject: Resumable, case: Program) -> Program:
    """The program without the moves whose own laws do not hold."""
    broken = {name for name in _RELIED_ON if not subject.holds(f"resume.{name}", case)}
    broken |= {"json"} if subject.options.json == "off" else set()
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
        lambda case, drawn: case.to(Program, moves=drawn), strategies.pipelines(subject), moves
    )


def _boundary(subject: Resumable) -> Iterator[Program]:
    for case in strategies.boundary_pipelines(subject):
        yield from (case.to(Program, moves=moves) for moves in _OPENINGS)


def _smaller(subject: Resumable, case: Program) -> Iterator[Program]:
    for pipeline in strategies.smaller_pipelines(subject, case):
        yield pipeline.to(Program, moves=case.moves)
    for size in (3, 1):
        for index in reversed(range(len(case.moves))):
            yield replace(case, moves=case.moves[:index] + case.moves[index + size :])


def _premises(subject: Resumable, case: Program) -> Iterator[Cut]:
    yield case.to(Cut)  # first, since the stream may be known not to read at all
    shape = subject.shape(case)
    lap = max(shape.last_cut, 1)
    for position in case.positions():
        yield case.to(Cut, cut=(position - 1) % lap + 1 if position and shape.ends else position)


PROGRAMS: Cases[Resumable, Program] = Cases(
    _programs, _boundary, lambda subject, case: [allowed(subject, case)], _smaller, _premises
)


@law("resume.machine", PROGRAMS, needs=EXACT, after=[f"resume.{name}" for name in _RELIED_ON])
def machine(subject: Resumable, case: Program) -> None:
    """Any sequence of steps, saves and restarts yields the uninterrupted stream."""
    run = _Run(subject, allowed(subject, case))
    for move in run.case.moves:
        if move.do == "take":
            run.take(move.count)
        elif move.do == "save":
            run.save()
        else:
            run.restart(move)
    run.require_uninterrupted()


class _Run:
    """A training run. Its model is the stream of its first pipeline, read on past each restart."""

    def __init__(self, subject: Resumable, case: Program) -> None:
        self.case = case
        self._subject = subject
        self._pipeline = subject.start(case).open()
        # In any order, only a whole pass can be compared, and only from its start.
        self._in_order = subject.options.order == "exact"
        self._across_epochs = self._in_order and subject.holds("resume.epochs", case)
        shape, steps = subject.shape(case), sum(move.count for move in case.moves)
        self._horizon = steps + min(shape.last_cut, 500) + 2 if self._in_order else shape.limit
        self._model: list[Frozen] | None = None
        self._epoch_ends: set[int] = set()
        self._stream: list[Frozen] = []
        self._checkpoint: tuple[State, int] | None = None
        self._cut = 0

    def take(self, count: int) -> None:
        pipeline, until = self._pipeline, len(self._stream) + count
        while len(self._stream) < until:
            self._stream += pipeline.take(until - len(self._stream))
            if len(self._stream) == until:
                return
            if self._model is None:
                self._epoch_ends.add(len(self._stream))
            if not (first := pipeline.flow(1, across_epochs=self._across_epochs)):
                return
            self._stream += first

    def save(self) -> None:
        if not self._pipeline.ended or self._subject.holds("resume.epoch-end", self.case):
            self._checkpoint = (self._pipeline.save(), len(self._stream))

    def restart(self, move: Move) -> None:
        if self._checkpoint is None:
            self.save()
        self.require_uninterrupted()
        if self._checkpoint is None:
            return
        state, cut = self._checkpoint
        driver = self._pipeline.driver
        # Which epoch to set after the last element is a convention, which resume.epochs judges.
        ambiguous = driver.has_set_epoch or not self._across_epochs
        if cut and cut in self._epoch_ends and driver.has_epochs and ambiguous:
            return
        if move.do != "rewind":
            self._pipeline = self._subject.restart(self.case)
        if move.do == "peek-and-restart":
            self._pipeline.ask_state()
        self._pipeline.load(self._carried(state, move))
        self._stream, self._cut = self._stream[:cut], cut

    def require_uninterrupted(self) -> None:
        """Read the current pipeline on to the horizon. The first one to get there is the model."""
        self.take(self._horizon - len(self._stream))
        if self._model is None:
            self._model = list(self._stream)
        cut, model = self._cut * self._in_order, self._model
        self._subject.comparison(self.case).require_same(
            model[cut:],
            self._stream[cut : self._horizon],
            before=model[:cut],
            unfinished=len(model) >= self._horizon,
        )

    def _carried(self, state: State, move: Move) -> State:
        if move.via == "pickle":
            return state.pickled().unpickled()
        if move.via == "json":
            try:
                with json_may_be_refused(self._subject), self._subject.scope():
                    self._subject.restart(self.case).load(state.through_json()).take(1)
                return state.through_json()
            except SetAside:
                pass
        return state.copy()
