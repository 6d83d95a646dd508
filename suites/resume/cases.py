"""The cases of the resume laws as they are saved, and the line that describes each case.

Users' known failures match these fields and these lines, so neither may change.
"""

import itertools
import re
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from feedcheck.core.phrases import counted
from feedcheck.suites.programs.language import Move, positions

Count = Annotated[int, Meta(ge=0)]
C = TypeVar("C", bound="Cut")


class Cut(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The arguments of a loader, and the number of elements after which the loader is saved."""

    # This is None if the factory has data of its own.
    records: list[int] | None
    params: dict[str, Any]
    # The first loader's global generators get this seed, and each restart gets another.
    seed: Count = 0
    cut: Count = 0
    # The loader is saved in this epoch.
    epoch: Count = 0
    # This many elements after the save are compared. With None, all the rest is.
    window: Annotated[int, Meta(ge=1)] | None = None
    # If this is False, the state is asked for before iter().
    opened: bool = True
    # If this is True, the state is asked for after StopIteration, as most trainers do.
    ended: bool = False
    # This many epochs after the resumed epoch are compared too.
    epochs_after: Count = 0

    def to(self, kind: type[C], **fields: Any) -> C:
        """Return the same loader and cut as a case of another type."""
        return kind(**{name: getattr(self, name) for name in Cut.__struct_fields__} | fields)

    def positions(self) -> list[int]:
        """Return every position in the stream at which this case saves."""
        return [self.cut]


class InEpoch(Cut, frozen=True, kw_only=True):
    # If this is set, the trainer breaks out of each earlier epoch after this many elements.
    left_after: Count | None = None


class Restarts(Cut, frozen=True, kw_only=True):
    # Each restarted loader yields this many elements, and is then saved and restarted again.
    hops: list[Annotated[int, Meta(ge=1)]] = []

    def positions(self) -> list[int]:
        return list(itertools.accumulate([self.cut, *self.hops]))


class Rewind(Cut, frozen=True, kw_only=True):
    # The loader that gets the state has already yielded this many elements, across epochs.
    reached: Count = 0


class Observation(Cut, frozen=True, kw_only=True):
    at_every_step: bool = False


class MoveList(Cut, frozen=True, kw_only=True):
    """A case of resume.machine, which holds its whole program."""

    moves: list[Move] = []

    def positions(self) -> list[int]:
        return positions(self.moves, "save")


_REPEATS = re.compile(r"(take 1, save(?:, restart)?)(?:, \1){8,}")
_THEN = {
    "resume.json": "pass the state through JSON, load it into a new pipeline",
    "resume.pickle": "pass the state through pickle, load it into a new pipeline",
    "resume.torch-save": "pass the state through torch.save, load it into a new pipeline",
    "resume.dcp": "load it into a new pipeline through torch.distributed.checkpoint",
    "resume.snapshot": "read on to the end, then load that same state into a new pipeline",
    "resume.reload": "load that one state into a new pipeline, read it, and then into another",
    "resume.observe": "read on, and compare with a pipeline that was never saved",
    "resume.peek": "ask a new pipeline for its state, then load the saved one into it",
    "resume.epochs": "load the state into a new pipeline, read into the next epochs",
    "resume.process": "load the state into a new pipeline in another interpreter",
}


def _without_repeats(moves: str) -> str:
    return _REPEATS.sub(lambda run: f"({run[1]}) {run[0].count('save')} times", moves)


def story(law: str, case: Cut) -> str:
    """Return one line that says what the law does with the case."""
    where = f"after {counted(case.cut, 'element')}" if case.cut else "before the first element"
    then = _THEN.get(law, "load the state into a new pipeline")
    if law == "resume.recheckpoint":
        when = "after iter()" if case.opened else "before iter()"
        then = f"load it into a new pipeline, save again {when}, load that into a third"
    elif not case.opened:
        where = "before iter()"
    match case:
        case MoveList():
            return _without_repeats(", ".join(map(str, case.moves)))
        case Restarts():
            then = ", ".join(["restart", *(f"take {hop}, save, restart" for hop in case.hops)])
            then = _without_repeats(then)
        case Rewind():
            then = f"load the state into a pipeline that has yielded {case.reached}"
        case Observation(at_every_step=True):
            where = "at every step of two epochs"
        case _ if case.ended or law == "resume.epoch-end":
            where = f"after the StopIteration of epoch {case.epoch}"
        case InEpoch(left_after=int(count)):
            left = f"leave each earlier epoch after {counted(count, 'element')}"
            return f"{left}, save {where} of epoch {case.epoch}, {then}"
        case _ if law == "resume.epochs":
            where += f" of epoch {case.epoch}"
    if case.epochs_after and law != "resume.epochs":
        then += f", read {counted(case.epochs_after, 'more epoch')}"
    is_told = not case.epoch or case.ended or law in ("resume.epochs", "resume.epoch-end")
    return f"{'' if is_told else f'in epoch {case.epoch}: '}save {where}, {then}"
