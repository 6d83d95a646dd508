"""Listing every short program: "take 1, save, restart", with a few extra steps put into it."""

import itertools
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from feedcheck.suites.programs.language import LEAVE, LOADS, OPEN, PEEK, RESTART, SAVE, STEP, Move

# An extra step adds moves to a program, or else changes the last load before it.
ExtraStep = tuple[Move, ...] | Move
ROUND = (SAVE, RESTART)


def extra_steps(length: int) -> list[ExtraStep]:
    """Return every possible extra step, for a stream of `length` elements."""
    finish = Move("finish", length)
    work = [[STEP], [Move("take", length - 1)], [finish], [STEP, LEAVE, STEP]]
    work += [[OPEN], [SAVE], [RESTART], [*ROUND]]
    loads = [Move("restart", via="json"), Move("restart", via="pickle"), Move("rewind")]
    loads += [Move("rewind", detour=(each,)) for each in (STEP, finish, PEEK, Move("load"))]
    return [*map(tuple, work), *loads]


def short_programs(length: int, extra: int, *, from_zero: bool = True) -> Iterator[list[Move]]:
    """Yield each program that has exactly `extra` extra steps, once.

    With `from_zero`, each program also comes without its first "take 1".
    """
    seen: set[tuple[Move, ...]] = set()
    openings = [(STEP,), ()] if from_zero else [(STEP,)]
    for count, opening in itertools.product(range(extra + 1), openings):
        for steps in itertools.product(extra_steps(length), repeat=count):
            for place in range(count + 1):
                moves = assembled([opening, *steps[:place], ROUND, *steps[place:]])
                if tuple(moves) not in seen and count == extra:
                    yield moves
                seen.add(tuple(moves))


def assembled(steps: Iterable[ExtraStep]) -> list[Move]:
    """Return the moves of these steps, without the moves that would do nothing."""
    moves: list[Move] = []
    for step in steps:
        if isinstance(step, tuple):
            for move in step:
                _append(moves, move)
        elif loads := [index for index, move in enumerate(moves) if move.do in LOADS]:
            moves[loads[-1]] = _changed(moves[loads[-1]], step)
    # The last loader is read on in any case.
    while moves and moves[-1].do in ("take", "open"):
        moves.pop()
    return moves


def _append(moves: list[Move], move: Move) -> None:
    last = moves[-1].do if moves else ""
    if move.do == "take" and last == "take":
        moves[-1] = Move("take", moves[-1].count + move.count)
    elif move.do == "finish":
        since_load = itertools.takewhile(lambda each: each.do not in LOADS, reversed(moves))
        if not any(each.count for each in since_load):
            moves.append(move)
    elif move.do != "open" or last in LOADS:
        moves.append(move)


def _changed(load: Move, change: Move) -> Move:
    if change.via:
        return replace(load, via=change.via)
    if not change.detour:
        return Move("rewind", via=load.via)
    earlier = (PEEK,) if load.do == "peek-and-restart" else load.detour
    detour = (*earlier, *change.detour)
    if detour == (PEEK,):
        return Move("peek-and-restart", via=load.via)
    return Move("rewind", via=load.via, detour=detour)
