"""The language of programs: what a trainer can do with a loader, and every short program."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

LOADS = ("restart", "peek-and-restart", "rewind")


class Move(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One thing that a trainer does.

    take              read `count` elements
    finish            read to the StopIteration of a pass that has about `count` elements
    leave             break out of the epoch, and go on with the next
    open              call iter(), and read nothing yet
    save              ask for the state, which is the checkpoint from then on
    restart           load the checkpoint into a new loader
    peek-and-restart  the same, after asking that loader for its own state
    rewind            load the checkpoint into a used loader: the current one, or with a `detour`
                      a new one that makes those moves first. `peek` and `load` are for detours.
    """

    do: Literal[
        "take",
        "finish",
        "leave",
        "open",
        "save",
        "restart",
        "peek-and-restart",
        "rewind",
        "peek",
        "load",
    ]
    count: Annotated[int, Meta(ge=0)] = 0
    # How a save keeps the state, or a load gets it. By default it is copied, and "live" it is not.
    via: Literal["", "live", "json", "pickle", "torch-save", "dcp", "process"] = ""
    detour: tuple["Move", ...] = ()

    def __str__(self) -> str:
        words = _WORDS.get(self.do, self.do).format(count=self.count)
        if self.detour:
            words += f" a new pipeline after ({', '.join(map(str, self.detour))})"
        return f"{words} via {self.via}" if self.via else words


_WORDS = {
    "take": "take {count}",
    "finish": "read to StopIteration",
    "leave": "leave the epoch",
    "open": "iter()",
}
STEP, SAVE, RESTART = Move("take", 1), Move("save"), Move("restart")
# A load of the very object that the save has kept.
LOAD = Move("restart", via="live")


class Program(NamedTuple):
    """The moves that follow a case's cut, and what is compared."""

    moves: Sequence[Move]
    # The rest of the pass; that and the next epoch; or one stream, wherever its epochs end.
    compares: Literal["pass", "epochs", "stream"] = "pass"
    # Whether the first save comes before `iter()`, or after the StopIteration of the case's epoch.
    starts: Literal["at the cut", "before iter()", "at the end"] = "at the cut"

    @property
    def length(self) -> int:
        """How many elements its moves read."""
        return sum(move.count for move in self.moves)


EXACT = Program([SAVE, LOAD])


def positions(moves: Iterable[Move], of: str) -> list[int]:
    """How many elements have been read, and not rolled back, at each move of the kind `of`."""
    position, checkpoint, found = 0, None, []
    for move in moves:
        position += move.count
        is_first_save = move.do in LOADS and checkpoint is None
        if move.do == of or (is_first_save and of == "save"):
            found.append(position)
        if move.do == "save" or is_first_save:
            checkpoint = position
        elif move.do in LOADS and checkpoint is not None:
            position = checkpoint
    return found


# An extra step adds moves to a program, or else changes the last load before it.
ExtraStep = tuple[Move, ...] | Move
ROUND = (SAVE, RESTART)


def extra_steps(length: int) -> list[ExtraStep]:
    """All of them, for a stream of `length` elements."""
    finish = Move("finish", length)
    work = [[STEP], [Move("take", length - 1)], [finish], [STEP, Move("leave"), STEP]]
    work += [[Move("open")], [SAVE], [RESTART], [*ROUND]]
    loads = [Move("restart", via="json"), Move("restart", via="pickle"), Move("rewind")]
    loads += [Move("rewind", detour=(each,)) for each in (STEP, finish, Move("peek"), Move("load"))]
    return [*map(tuple, work), *loads]


def short_programs(length: int, extra: int, *, from_zero: bool = True) -> Iterator[list[Move]]:
    """Every program that has `extra` steps more than "take 1, save, restart", each only once.

    With `from_zero`, each also comes without that first step.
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
    """The moves of these steps, without those that would do nothing."""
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
    earlier = (Move("peek"),) if load.do == "peek-and-restart" else load.detour
    detour = (*earlier, *change.detour)
    if detour == (Move("peek"),):
        return Move("peek-and-restart", via=load.via)
    return Move("rewind", via=load.via, detour=detour)
