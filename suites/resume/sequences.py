"""The law resume.machine: every short program, and then random longer programs."""

import functools
import itertools
import random
import time
from collections.abc import Iterator, Sequence
from typing import Any, cast

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside, Violation, law
from feedcheck.suites.programs.language import (
    LOAD,
    LOADS,
    OPEN,
    RESTART,
    SAVE,
    STEP,
    Move,
    Program,
    Setup,
)
from feedcheck.suites.programs.short_programs import (
    ROUND,
    ExtraStep,
    assembled,
    extra_steps,
    short_programs,
)
from feedcheck.suites.programs.shrinking import smaller
from feedcheck.suites.resume.cases import Cut, MoveList
from feedcheck.suites.resume.every_cut import can_scan
from feedcheck.suites.resume.judging import judge
from feedcheck.suites.resume.long_streams import SOME_REPEATS, CutLadders, along
from feedcheck.suites.resume.search import (
    drawn_loaders,
    is_affordable,
    likely_length,
    listed_loaders,
)
from feedcheck.suites.resume.short_streams import FIRST_CUTS, cut_at, required_loaders
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT, WHOLE_REST_UP_TO, WINDOW
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import elements_of, run_of

# Each of these laws judges one kind of move by itself.
_RELIED_ON = {
    "json": "states through JSON",
    "pickle": "states through pickle",
    "peek": "asking a new loader for its state",
    "rewind": "loads into a used loader",
    "chain": "saves after a restart",
    "recheckpoint": "saves straight after a load",
    "observe": "second saves of one loader",
    "epochs": "steps into later epochs",
    "epoch-end": "saves after StopIteration",
}
_RUNS_THAT_MUST_AGREE = 4


def allowed(subject: Resumable, case: MoveList) -> MoveList:
    """Return the case without the moves whose own laws have failed or are left out.

    `--tier restart` leaves out resume.rewind, and with it every detour: a trainer that restarts
    loads once, into a loader that it has not read.
    """
    broken = {name for name in _RELIED_ON if not subject.holds(f"resume.{name}", case)}
    for name in sorted(broken):
        subject.not_reached(f"{_RELIED_ON[name]}, because resume.{name} failed or is left out")
    if subject.options.json == "off":
        broken.add("json")
        subject.not_reached(f"{_RELIED_ON['json']}, because option json is off")
    moves: list[Move] = []
    restored = taken = saved = False
    for move in case.moves:
        if move.do in LOADS:
            move = _allowed_load(move, broken)
            restored, taken, saved = True, False, True
        elif move.do == "save":
            own_law = "chain" if taken else "recheckpoint"
            if (restored and own_law in broken) or (saved and "observe" in broken):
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


def _repeated_rounds(length: int) -> list[list[Move]]:
    """Return programs with several restarts: in one epoch, across epochs, and through JSON."""
    return [
        [STEP, *ROUND] * 8,
        [STEP, *ROUND, Move("take", length), *ROUND],
        [Move("take", 3), SAVE, STEP, Move("restart", via="json")] * 4,
    ]


def _with(subject: Resumable, case: Cut, moves: Sequence[Move]) -> MoveList:
    """Return the case with these moves. Every restart reads on, so a long stream gets a window."""
    is_long = can_scan(subject) and likely_length(subject, case) > 2 * WINDOW
    return case.to(MoveList, moves=[*moves], window=2 * WINDOW if is_long else None)


def _required(subject: Resumable) -> Iterator[MoveList]:
    for index, case in enumerate(required_loaders(subject)):
        length = _steps_in_a_pass(subject, case)
        programs = _repeated_rounds(length)[1 if index else 0 :]
        for cut in subject.options.named_cuts:
            if cut <= subject.stream(case).last_cut:
                programs.append([Move("take", cut), *ROUND, STEP, *ROUND])
        for moves in programs:
            yield allowed(subject, cut_at(subject, case, 0).to(MoveList, moves=moves))
        for moves in [] if index else short_programs(length, 1, from_zero=False):
            yield allowed(subject, _with(subject, case, moves))


def _short(extra: int, share: float, ladders: CutLadders) -> Iterator[Cut]:
    """Yield the programs of `extra` extra steps, for `share` times the time of one dimension."""
    subject, case = ladders.subject, ladders.case
    if not ladders.is_first:  # The other setting gets the programs that the first needs to pass.
        extra = 1
    programs = [*short_programs(_steps_in_a_pass(subject, case), extra, from_zero=extra < 3)]
    # If time does not reach them all, each seed and each setting gets different ones.
    random.Random(f"{subject.trial.seed} {case.params}").shuffle(programs)
    until = time.monotonic() + share * ladders.seconds
    for moves in programs:
        if time.monotonic() > until:
            return
        yield _with(subject, case, moves)
    if ladders.is_first:
        subject.coverage.furthest["extra steps in every program"] = extra


def _many_rounds(ladders: CutLadders) -> Iterator[Cut]:
    subject, case = ladders.subject, ladders.case
    for count in ladders.climb("restarts", SOME_REPEATS):
        yield _with(subject, case, [STEP, *ROUND] * count)
    for count in ladders.climb("saves", SOME_REPEATS):
        yield _with(subject, case, [*[STEP, SAVE] * count, RESTART])
    # A scan saves at every step, so it also finds a state that goes wrong after many saves.
    for suspect in ladders.every_cut([SAVE, LOAD], FIRST_CUTS)[:2]:
        yield _with(subject, replace(suspect, cut=0), [SAVE, *[STEP, SAVE] * suspect.cut, RESTART])


def _boundary(subject: Resumable) -> Iterator[Cut]:
    yield from along(subject, [functools.partial(_short, 2, 2), _many_rounds])
    for case in listed_loaders(subject, [run_of(5), run_of(2), run_of(1)]):
        for moves in _repeated_rounds(len(case.records or run_of(3))):
            yield _with(subject, case, moves)
    yield from along(subject, [functools.partial(_short, 3, 0.1)])


def _fresh(subject: Resumable) -> Iterator[MoveList]:
    for case in along(subject, [functools.partial(_short, 3, 1)], share=1):
        yield from _if_affordable(subject, cast(MoveList, case))


def _drawn(subject: Resumable) -> st.SearchStrategy[MoveList]:
    def programs(case: Cut) -> st.SearchStrategy[MoveList]:
        length = min(max(round(likely_length(subject, case)), 2), OWN_DATA_LIMIT)
        takes = st.builds(Move, st.just("take"), st.integers(1, 3) | st.integers(1, 40))
        steps: st.SearchStrategy[ExtraStep] = st.sampled_from(extra_steps(length))
        # Rounds make saves and restarts meet far more often than single steps would.
        rounds = st.lists(st.lists(steps | st.tuples(takes), max_size=4), min_size=2, max_size=8)
        return rounds.map(lambda drawn: _with(subject, case, _in_rounds(drawn)))

    return drawn_loaders(subject).flatmap(programs)


def _in_rounds(rounds: Sequence[Sequence[ExtraStep]]) -> list[Move]:
    first, *others = rounds
    return assembled([*first, *itertools.chain.from_iterable([ROUND, *each] for each in others)])


def _if_affordable(subject: Resumable, case: MoveList) -> list[MoveList]:
    return [allowed(subject, case)] if is_affordable(subject, case) else []


def _at_its_saves(subject: Resumable, case: MoveList) -> Iterator[Cut]:
    """Yield the cases of resume.exact that this case relies on."""
    yield case.to(Cut)  # This comes first, since the stream may be known not to read at all.
    stream = subject.stream(case)
    lap = max(stream.last_cut, 1)
    for position in case.positions():
        yield case.to(Cut, cut=(position - 1) % lap + 1 if position and stream.ends else position)


_CASES: Cases[Resumable, Any] = Cases(
    _drawn, _boundary, _if_affordable, smaller, _at_its_saves, required=_required, fresh=_fresh
)


@law("resume.machine", _CASES, needs=["resume.exact"], after=[f"resume.{n}" for n in _RELIED_ON])
def machine(subject: Resumable, case: MoveList) -> None:
    """Any sequence of steps, saves and restarts yields the uninterrupted stream."""
    program = _program(subject, case)
    try:
        subject.on_every_rank(case, judge, program)
    except Violation as violation:
        leaves = any(move.do == "leave" for move in program.moves)
        if leaves and violation.kind != "raised" and not _leaves_alike(subject, case, program):
            raise SetAside("uninterrupted runs differ once they leave an epoch") from None
        raise


def _program(subject: Resumable, case: MoveList) -> Program:
    # With order=any, only a whole pass can be compared, and only from its start.
    in_order, window = not subject.options.any_order, case.window or 1
    if in_order:
        window = min(window, min(subject.stream(case).last_cut, WHOLE_REST_UP_TO) + 2)
    return Program(
        [OPEN, *allowed(subject, case).moves],
        Setup(sabotage=subject.current_sabotage),
        "stream",
        window,
        crosses_epochs=in_order and subject.holds("resume.epochs", case),
        saves_after_the_end=subject.holds("resume.epoch-end", case),
    )


def _leaves_alike(subject: Resumable, case: MoveList, program: Program) -> bool:
    """Return whether the program's reads and early breaks give the same elements in every run.

    They may not if a prefetching thread has drawn a varying number of random values by each break.
    """
    moves = [OPEN, *(move for move in program.moves if move.do in ("take", "leave"))]
    plain = program._replace(moves=moves, setup=Setup())
    runs = (subject.execute_aside(case, plain)[0].takes for _ in range(_RUNS_THAT_MUST_AGREE))
    first, *others = map(elements_of, runs)
    return all(subject.recorder.equality.holds(first, each) for each in others)
