"""The language of programs: the moves that a training loop can make with a loader."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

Via = Literal["", "live", "json", "pickle", "torch-save", "dcp"]
LOADS = ("restart", "peek-and-restart", "rewind")
# A loader with a schedule may have only so many epochs, so it may raise in any later epoch.
LAST_REQUIRED_EPOCH = 10


class Move(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One thing that a training loop does. Saved cases of resume.machine hold these as JSON.

    take              read `count` elements
    skip              read `count` elements that no check looks at
    finish            read to the StopIteration of a pass that has at most `count` elements
    laps              read laps of an endless stream, as the contract's `read_laps` does
    length            call len(), or end the program if the loader has none
    skip-epochs       read `count` whole epochs that no check looks at
    next-epoch        go on with the next epoch, or end the program if this pass has not ended
    leave             go on with the next epoch, breaking out of this pass if it has not ended
    open              call iter(), and read nothing yet
    peek              ask for the state, and throw it away
    save              ask for the state, which is the checkpoint from then on
    restart           load the checkpoint into a new loader
    peek-and-restart  ask a new loader for its state, and then load the checkpoint into it
    rewind            load the checkpoint into the current loader or, if there is a `detour`,
                      into a new loader that first makes the detour's moves
    load              within a detour, load a copy of the checkpoint
    """

    do: Literal[
        "take",
        "skip",
        "finish",
        "laps",
        "length",
        "skip-epochs",
        "next-epoch",
        "leave",
        "open",
        "peek",
        "save",
        "restart",
        "peek-and-restart",
        "rewind",
        "load",
    ]
    count: Annotated[int, Meta(ge=0)] = 0
    # A save or a load passes the state through this. The default copies it, and "live" does not.
    via: Via = ""
    detour: tuple["Move", ...] = ()
    # A script gives the elements this name, in which {rank} and {epoch} are filled in.
    name: str = ""
    # If this is set and the loader raises in this move, the case is not judged, for this reason.
    excuse: str = ""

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
STEP, OPEN, PEEK, SAVE = Move("take", 1), Move("open"), Move("peek"), Move("save")
LEAVE, NEXT_EPOCH, RESTART = Move("leave"), Move("next-epoch"), Move("restart")
# This restart loads the very object that the save kept, and not a copy of it.
LOAD = Move("restart", via="live")


class Sabotage(NamedTuple):
    """How a law's control breaks the loader on purpose, to see that the law then fails."""

    skips_loads: bool = False
    drops_one_after: Literal["", "load", "peek"] = ""
    drops_all_after_load: bool = False
    # This function stands between the loader and its reader. It gets the ids of each batch of a
    # pass, and the rank.
    changes_pass: Callable[[Iterator[Any], int], Iterable[Any]] | None = None
    # This function does the same with the batches themselves.
    changes_raw_pass: Callable[[Iterator[Any]], Iterable[Any]] | None = None


class Argument(NamedTuple):
    """A value, with the code that stands for it in a standalone script."""

    value: Any
    code: str


class Setup(NamedTuple):
    """How the loaders of a program are built, and what is kept of their elements."""

    # The timeline gives the first loader's row this label.
    label: str = "uninterrupted"
    # If this is False, the loader is a plain iterable, and no checkpoint methods are looked for.
    is_resumable: bool = True
    keeps_ids_only: bool = False
    first_epoch: int = 0
    # Each process number gives the global random generators another seed.
    process: int = 0
    sabotage: Sabotage = Sabotage()
    # These replace the case's arguments, its global seed, and what is kept of an element.
    arguments: Mapping[str, Argument] = {}
    global_seed: Argument | None = None
    keep: Callable[[Any], Any] | None = None


class Program(NamedTuple):
    """A list of moves, and how far each loader is read afterwards so that it can be compared."""

    moves: Sequence[Move]
    setup: Setup = Setup()
    # With "pass" or "stream", the first loader is read on to show what every restart must yield.
    # "pass" also judges where each epoch ends. "stream" judges only the order of the elements.
    compares: Literal["nothing", "pass", "stream"] = "nothing"
    # This many elements are compared beyond those that the moves read.
    window: int = 1
    # With "pass", this many epochs after the resumed epoch are compared too.
    epochs_after: int = 0
    # With "stream", a take may go on into later epochs, and a save may follow a StopIteration.
    crosses_epochs: bool = False
    saves_after_the_end: bool = True

    @property
    def first_load(self) -> int:
        """The index of the first move that loads, or the number of moves if none does."""
        loads = (index for index, move in enumerate(self.moves) if move.do in LOADS)
        return next(loads, len(self.moves))


def elements_read(moves: Iterable[Move]) -> int:
    return sum(move.count for move in moves if move.do in ("take", "finish"))


def positions(moves: Iterable[Move], of: str) -> list[int]:
    """Return the stream's position at each move of the kind `of`. A load rolls the position back.

    A load that no save comes before counts as a save too, since the interpreter saves there.
    """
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
