"""Where more than one way to resume is legitimate."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Convention = Literal["either", "empty", "next-epoch"]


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

    @property
    def named_cuts(self) -> list[int]:
        return self.cuts if isinstance(self.cuts, list) else []


class Options(RestartOptions, frozen=True):
    json: Annotated[
        Literal["auto", "required", "off"],
        Meta(description="Whether a state must survive JSON. With auto, it may refuse loudly."),
    ] = "auto"
