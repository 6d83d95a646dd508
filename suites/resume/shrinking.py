"""The one shrinker: fewer records, simpler parameters, smaller numbers and fewer moves."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from feedcheck.suites.resume.cases import Cut, MoveList, Restarts
from feedcheck.suites.resume.programs import Move
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import fewer, lower

T = TypeVar("T")
# The numbers of a case, each with its least value. A cut of 0 would leave a bare pipeline.
_NUMBERS = {"epoch": 0, "epochs_after": 1, "cut": 1, "reached": 1}


def pipeline_of(case: Cut) -> Cut:
    """Just the records, parameters, seed and ranks."""
    case = case if hasattr(case, "world_size") else case.to(Cut)
    return replace(case, cut=0, epoch=0, window=None, opened=True, ended=False, epochs_after=0)


def smaller(subject: Resumable, case: Cut) -> Iterator[Cut]:
    if not isinstance(case, MoveList) and subject.stream(case).ends:
        case = replace(case, window=None)  # the whole rest shows a fault at more cuts
    others = [replace(case, records=run) for run in fewer(case.records or [])]
    others += [replace(case, params=params) for params in subject.factory.simpler(case.params)]
    yield from others
    if isinstance(case, MoveList):
        yield from (replace(case, moves=moves) for moves in _simpler_moves(case.moves))
        return
    if isinstance(case, Restarts):
        yield from (replace(case, hops=hops) for hops in _shorter(case.hops) if hops)
    if subject.options.named_cuts:
        return
    for name, least in _NUMBERS.items():
        yield from (replace(case, **{name: n}) for n in lower(getattr(case, name, 0), least))
    # The fault may be at another cut of a smaller pipeline, such as its last.
    subject.swept.clear()
    yield from map(pipeline_of, others)


def _shorter(items: Sequence[T]) -> Iterator[list[T]]:
    """Without a part: first a long one from the end, and then a short one from anywhere."""
    yield from ([*items[:size]] for size in lower(len(items)))
    for size in (3, 2, 1):
        for index in reversed(range(len(items))):
            yield [*items[:index], *items[index + size :]]


def _simpler_moves(moves: Sequence[Move]) -> Iterator[list[Move]]:
    yield from _shorter(moves)
    for index, move in enumerate(moves):
        simpler = [replace(move, detour=tuple(each)) for each in _shorter(move.detour) if each]
        if move.do in ("rewind", "peek-and-restart"):
            simpler.append(Move("restart", via=move.via))
        if move.via:
            simpler.append(replace(move, via=""))
        if move.do == "take":
            simpler += [Move("take", count) for count in lower(move.count, 1)]
        yield from ([*moves[:index], each, *moves[index + 1 :]] for each in simpler)
