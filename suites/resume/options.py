"""Where more than one way to resume is legitimate."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from feedcheck.core import CannotJudge
from feedcheck.toolkit import TRAINERS, IdField, Trainer, TrainerName

Convention = Literal["either", "empty", "next-epoch"]
NO_STATE_TO_FILL = "dcp fills in a new pipeline's state, and this loader has none until it yields"


class RestartOptions(Struct, frozen=True):
    """Those that `partition` has too."""

    after_last: Annotated[
        Convention,
        Meta(description="What a state saved after the last element resumes to."),
    ] = "either"
    after_end: Annotated[
        Convention,
        Meta(description="What a state saved after StopIteration resumes to first."),
    ] = "either"
    global_rng: Annotated[
        Literal["fresh", "restored"],
        Meta(
            description="Whether the trainer restores random, numpy.random and torch's generator."
        ),
    ] = "fresh"
    cuts: Annotated[
        Literal["auto", "all"] | Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1)],
        Meta(description="Where to save. With auto, cuts are sampled when all would be slow."),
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
            raise contradiction("methods", "state_field", "a state that is yielded has no methods")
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


class Options(RestartOptions, frozen=True):
    json: Annotated[
        Literal["auto", "required", "off"],
        Meta(description="Whether a state must survive JSON. With auto, it may refuse loudly."),
    ] = "auto"
    stores: Annotated[
        tuple[Literal["torch-save", "dcp"], ...],
        Meta(description="The checkpoint stores whose laws are turned on."),
    ] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trainer == "grain" and self.json == "off":
            raise contradiction("trainer=grain", "json=off", "Grain always saves as JSON")
        if self.state_field and self.uses("dcp"):
            asked = "stores=dcp" if "dcp" in self.stores else f"trainer={self.trainer}"
            raise contradiction(asked, "state_field", NO_STATE_TO_FILL)

    def uses(self, store: str) -> bool:
        is_required = store == "json" and self.json == "required"
        return is_required or store in (*self.stores, self.habits.store)


def contradiction(one: str, other: str, why: str) -> CannotJudge:
    return CannotJudge(f"options {one} and {other} contradict each other: {why}. Drop one.")
