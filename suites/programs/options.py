"""The options that say how a training loop drives a loader, and what a restart may change."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from feedcheck.core import CannotJudge
from feedcheck.toolkit.id_checks import IdField
from feedcheck.toolkit.trainers import TRAINERS, Trainer, TrainerName

Convention = Literal["either", "empty", "next-epoch"]


class RestartOptions(Struct, frozen=True):
    """The options that `resume` and `partition` have in common."""

    after_last: Annotated[
        Convention,
        Meta(description="What a state saved after the last element resumes to."),
    ] = "either"
    after_end: Annotated[
        Convention,
        Meta(description="What a state saved after StopIteration resumes to."),
    ] = "either"
    global_rng: Annotated[
        Literal["fresh", "restored"],
        Meta(
            description="Whether the trainer restores random, numpy.random and torch's generator."
        ),
    ] = "fresh"
    cuts: Annotated[
        Literal["auto", "all"] | Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1)],
        Meta(description="After how many elements to save. With auto, feedcheck chooses."),
    ] = "auto"
    order: Annotated[
        Literal["exact", "any"],
        Meta(description="Whether the rest of a pass may come in another order."),
    ] = "exact"
    tolerance: Annotated[
        float,
        Meta(ge=0, le=1, description="The relative tolerance for floats."),
    ] = 0.0
    ignore: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(description="Dotted paths of fields that are left out of the comparison."),
    ] = ()
    trainer: TrainerName = "none"
    methods: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(description="The names of the methods that save and load, as in save,restore."),
    ] = ()
    state_field: Annotated[
        str,
        Meta(description="The dotted path of a state that is yielded with each element."),
    ] = ""
    may_lose: Annotated[
        int,
        Meta(ge=0, le=10_000, description="How many records a restart may lose, as documented."),
    ] = 0
    id_field: IdField = ""

    def __post_init__(self) -> None:
        if self.methods and len(self.methods) != 2:
            raise CannotJudge("option methods takes two names, as in --set methods=save,restore.")
        if self.methods and self.state_field:
            raise contradiction(
                "methods", "state_field", "a loader that yields its state needs no methods"
            )
        if self.may_lose and self.tolerance:
            raise contradiction("may_lose", "tolerance", "with may_lose, only ids are compared")

    @property
    def named_cuts(self) -> list[int]:
        return self.cuts if isinstance(self.cuts, list) else []

    @property
    def any_order(self) -> bool:
        return self.order == "any" or self.may_lose > 0

    @property
    def habits(self) -> Trainer:
        return TRAINERS[self.trainer]

    @property
    def restores_generators(self) -> bool:
        return self.global_rng == "restored" or self.habits.restores_generators


def contradiction(one: str, other: str, why: str) -> CannotJudge:
    return CannotJudge(f"options {one} and {other} contradict each other: {why}. Drop one.")
