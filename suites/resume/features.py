"""What sets the laws of `resume` apart, and how a saved case is turned into a program."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from feedcheck.suites.programs.language import LEAVE, OPEN, Move, Program, Setup
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.subject import Resumable

_NO_LATER_EPOCHS = "the loader cannot be read for several epochs"
_NO_BREAK = "the loader raises if an epoch is left unfinished"


@dataclass(frozen=True)
class Features:
    """Everything that the search needs to know about one law."""

    # These moves follow the cut. If they depend on the case, `moves_for` gives them.
    moves: Sequence[Move] = ()
    moves_for: Callable[[Any], Sequence[Move]] | None = None
    case_type: type[Cut] = Cut
    # This function turns one cut into the law's own cases, such as one for each kind of restart.
    variants: Callable[[Resumable, Cut], Iterable[Cut]] = lambda _, case: [case]
    # The main law also saves before iter(), and has a long stream among its required cases.
    is_main: bool = False
    # Such a law compares whole epochs, and the epoch after the restart too.
    is_about_epochs: bool = False
    also_saves_after_the_end: bool = False
    restarts_in_another_process: bool = False
    # In a long stream, this many cuts are all tried.
    scanned_cuts: int = 0
    # These replace the usual tops of the ladders in long_streams.py.
    tops: Mapping[str, int] = field(default_factory=dict)
    # Each of these yields cases in a dimension that only this law has, given a `CutLadders`.
    dimensions: Sequence[Callable[[Any], Iterable[Cut]]] = ()
    # This function raises if the law cannot be judged with this subject or these options.
    require: Callable[[Resumable], Any] = lambda _: None


def program_of(subject: Resumable, features: Features, case: Cut) -> Program:
    """Return the program that reads to the case's cut, and then makes the law's moves."""
    window = case.window or 1
    first, *others = features.moves_for(case) if features.moves_for else features.moves
    moves = to_the_epoch(case, is_judged=features.is_about_epochs)
    if features.is_main and not case.opened:
        # resume.peek judges whether a loader can be asked for its state before iter().
        moves = [Move("save", excuse="the loader has no state before iter()")]
    elif case.ended:
        moves += [Move("finish", case.cut + window - 1), first]
    else:
        has_left_an_epoch = getattr(case, "left_after", None) is not None
        moves += [Move("take", case.cut, excuse=_NO_BREAK if has_left_an_epoch else ""), first]
    epochs_after = case.epochs_after
    if features.is_about_epochs or case.ended:
        epochs_after = max(epochs_after, 1)
    setup = Setup(sabotage=subject.current_sabotage)
    return Program([*moves, *others], setup, "pass", window, epochs_after)


def to_the_epoch(case: Cut, *, is_judged: bool = False) -> list[Move]:
    """Return the moves that bring a new loader to the start of the case's epoch."""
    if (left_after := getattr(case, "left_after", None)) is not None:
        moves = [Move("skip", left_after), LEAVE, OPEN] * case.epoch
        return [Move(move.do, move.count, excuse=_NO_BREAK) for move in moves]
    if not case.epoch:
        return []
    return [Move("skip-epochs", case.epoch, excuse="" if is_judged else _NO_LATER_EPOCHS)]
