"""resume.machine: every short program, then random longer ones, against one stream."""

import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside, Violation, law
from feedcheck.suites.resume import required_cases as required
from feedcheck.suites.resume.cases import Cut, MoveList
from feedcheck.suites.resume.every_cut import can_scan
from feedcheck.suites.resume.interpreter import Interpreter
from feedcheck.suites.resume.laws import NEEDS_EXACT
from feedcheck.suites.resume.long_streams import SHARE, Ladders, along_every_pipeline
from feedcheck.suites.resume.pipelines import (
    is_affordable,
    likely_length,
    listed_pipelines,
    pipelines,
)
from feedcheck.suites.resume.programs import (
    EXACT,
    LOADS,
    RESTART,
    ROUND,
    SAVE,
    STEP,
    ExtraStep,
    Move,
    Program,
    assembled,
    extra_steps,
    short_programs,
)
from feedcheck.suites.resume.required_cases import WHOLE_REST_UP_TO, WINDOW
from feedcheck.suites.resume.shrinking import smaller
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import Frozen, run_of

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
_SAVES_SCANNED, _RUNS_THAT_MUST_AGREE = 300, 4


def allowed(subject: Resumable, case: MoveList) -> MoveList:
    """The program without the moves whose own laws do not hold, or are left out.

    `--tier restart` leaves out resume.rewind, and with it every detour: a trainer that restarts
    loads once, into a loader that it has not read.
    """
    broken = {name for name in _RELIED_ON if not subject.holds(f"resume.{name}", case)}
    for name in sorted(broken):
        subject.not_reached(f"{_RELIED_ON[name]}, since resume.{name} failed or is left out")
    if subject.options.json == "off":
        broken.add("json")
        subject.not_reached(f"{_RELIED_ON['json']}, since option json is off")
    moves: list[Move] = []
    restored = taken = saved = False
    for move in case.moves:
        if move.do in LOADS:
            move = _allowed_load(move, broken)
            restored, taken, saved = True, False, True
        elif move.do == "save":
            own_law = ("chain" if taken else "recheckpoint") if restored else ""
            if own_law in broken or (saved and "observe" in broken):
                continue
            saved = True
        else:
            taken = taken or move.count > 0
        moves.append(move)
    return replace(case, moves=moves)


def _allowed_load(move: Move, broken: set[str]) -> Move:
    via = "" if move.via in broken else move.via
    steps = {move.do, *(step.do for step in move.detour)}
    peeks = not steps.isdisjoint(["peek", "peek-and-restart"])
    if (peeks and "peek" in broken) or ("rewind" in steps and "rewind" in broken):
        return Move("restart", via=via)
    return replace(move, via=via)


def _steps_in_a_pass(subject: Resumable, case: Cut) -> int:
    stream = subject.stream(case)
    return max(stream.length, 2) if stream.ends and stream.length <= OWN_DATA_LIMIT else 3


def _long_programs(length: int) -> list[list[Move]]:
    """Many rounds of one kind: within an epoch, with a step that is rolled back, across epochs."""
    epoch = Move("take", length)
    return [
        [STEP, *ROUND] * 8,
        [STEP, SAVE, Move("take", 2), SAVE, STEP, RESTART],
        [Move("take", 3), SAVE, STEP, Move("restart", via="json")] * 4,
        [STEP, *ROUND, epoch, *ROUND],
        [
            epoch,
            STEP,
            SAVE,
            STEP,
            Move("rewind"),
            epoch,
            SAVE,
            Move("peek-and-restart", via="pickle"),
        ],
    ]


def _with(subject: Resumable, case: Cut, moves: Sequence[Move]) -> MoveList:
    """Each restart reads to the horizon, so a long stream gets a near one."""
    is_long = can_scan(subject) and likely_length(subject, case) > 2 * WINDOW
    return case.to(MoveList, moves=[*moves], window=2 * WINDOW if is_long else None)


def _required(subject: Resumable) -> Iterator[MoveList]:
    for index, case in enumerate(required.required_pipelines(subject)):
        length = _steps_in_a_pass(subject, case)
        programs = _long_programs(length)[1:4] if index else _long_programs(length)
        for cut in subject.options.named_cuts:
            if cut <= subject.stream(case).last_cut:
                programs.append([Move("take", cut), *ROUND, STEP, *ROUND])
        for moves in programs:
            yield allowed(subject, required.cut_at(subject, case, 0).to(MoveList, moves=moves))
        if not index:
            for moves in short_programs(length, 1, from_zero=False):
                yield allowed(subject, _with(subject, case, moves))


def _short(extra: int, share: float) -> Callable[[Ladders], Iterator[Cut]]:
    def cases(ladders: Ladders) -> Iterator[Cut]:
        subject, case = ladders.subject, ladders.case
        if extra > 2 and not ladders.is_first:
            return
        programs = [*short_programs(_steps_in_a_pass(subject, case), extra, from_zero=extra < 3)]
        # Where time does not reach them all, each seed and each pipeline gets others.
        random.Random(f"{subject.trial.seed} {case.params}").shuffle(programs)
        until = time.monotonic() + share * ladders.seconds
        for moves in programs:
            if time.monotonic() > until:
                return
            yield _with(subject, case, moves)
        subject.coverage.furthest["extra steps in every program"] = extra

    return cases


def _many_rounds(ladders: Ladders) -> Iterator[Cut]:
    for count in ladders.climb("restarts", 64):
        yield _with(ladders.subject, ladders.case, [STEP, *ROUND] * count)
    for count in ladders.climb("saves", 64):
        yield _with(ladders.subject, ladders.case, [*[STEP, SAVE] * count, RESTART])
    # A state may go wrong only after many saves. One pass tells which counts are worth a program.
    if can_scan(ladders.subject):
        for case in ladders.suspects(EXACT, _SAVES_SCANNED)[:2]:
            moves = [SAVE, *[STEP, SAVE] * case.cut, RESTART]
            yield _with(ladders.subject, replace(case, cut=0), moves)


def _boundary(subject: Resumable) -> Iterator[Cut]:
    yield from along_every_pipeline(subject, SHARE, _short(2, 2), _many_rounds)
    for case in listed_pipelines(subject, [run_of(5), run_of(2), run_of(1)]):
        programs = _long_programs(len(case.records or run_of(3)))
        yield from (_with(subject, case, moves) for moves in programs[:3])
    yield from along_every_pipeline(subject, SHARE, _short(3, 0.1))


def _fresh(subject: Resumable) -> Iterator[MoveList]:
    for case in along_every_pipeline(subject, 1, _short(3, 1)):
        yield from _sweep(subject, cast(MoveList, case))


def _drawn(subject: Resumable) -> st.SearchStrategy[MoveList]:
    def programs(case: Cut) -> st.SearchStrategy[MoveList]:
        length = min(max(round(likely_length(subject, case)), 2), OWN_DATA_LIMIT)
        takes = st.builds(Move, st.just("take"), st.integers(1, 3) | st.integers(1, 40))
        steps: st.SearchStrategy[ExtraStep] = st.sampled_from(extra_steps(length)) | st.tuples(
            takes
        )
        # Rounds make saves and restarts meet far more often than single steps would.
        rounds = st.lists(st.lists(steps, max_size=4), min_size=2, max_size=8)
        return rounds.map(lambda drawn: _with(subject, case, _in_rounds(drawn)))

    return pipelines(subject).flatmap(programs)


def _in_rounds(rounds: Sequence[Sequence[ExtraStep]]) -> list[Move]:
    first, *others = rounds
    return assembled([*first, *itertools.chain.from_iterable([ROUND, *each] for each in others)])


def _sweep(subject: Resumable, case: MoveList) -> list[MoveList]:
    return [allowed(subject, case)] if is_affordable(subject, case) else []


def _premises(subject: Resumable, case: MoveList) -> Iterator[Cut]:
    yield case.to(Cut)  # first, since the stream may be known not to read at all
    stream = subject.stream(case)
    lap = max(stream.last_cut, 1)
    for position in case.positions():
        yield case.to(Cut, cut=(position - 1) % lap + 1 if position and stream.ends else position)


PROGRAMS: Cases[Resumable, Any] = Cases(
    _drawn, _boundary, _sweep, smaller, _premises, required=_required, fresh=_fresh
)


@law("resume.machine", PROGRAMS, needs=NEEDS_EXACT, after=[f"resume.{n}" for n in _RELIED_ON])
def machine(subject: Resumable, case: MoveList) -> None:
    """Any sequence of steps, saves and restarts yields the uninterrupted stream."""
    moves = allowed(subject, case).moves
    try:
        subject.on_every_rank(case, _train, moves)
    except Violation as violation:
        leaves = any(move.do == "leave" for move in moves)
        if leaves and violation.kind != "raised" and not _leaves_alike(subject, case, moves):
            raise SetAside("uninterrupted runs differ once they leave an epoch") from None
        raise


def _train(run: Run, moves: Sequence[Move]) -> list[Frozen]:
    subject, case = run.subject, run.case
    # In any order, only a whole pass can be compared, and only from its start.
    in_order = not run.options.any_order
    beyond = min(subject.stream(case).last_cut, WHOLE_REST_UP_TO) + 2 if in_order else run.window
    flows = in_order and subject.holds("resume.epochs", case)
    return Interpreter(run, Program(moves, "stream")).train(min(beyond, run.window), flows=flows)


def _leaves_alike(subject: Resumable, case: MoveList, moves: Sequence[Move]) -> bool:
    """When its loop is left, a thread that reads ahead may have drawn any number of values."""
    plain = [move for move in moves if move.do in ("take", "leave")]
    runs = [subject.aside(case, _train, plain)[0] for _ in range(_RUNS_THAT_MUST_AGREE)]
    return all(subject.recorder.equality.holds(runs[0], each) for each in runs[1:])
