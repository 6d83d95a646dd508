"""The cases and the options of the partition laws."""

from typing import Annotated, Literal

from msgspec import Meta

from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.options import RestartOptions
from feedcheck.toolkit import Runtime

MOST_RANKS = 8


class Split(Cut, frozen=True, kw_only=True, omit_defaults=True):
    """Records shared out over ranks. `cut` is the step at which every rank is saved."""

    records: list[int]
    world_size: Annotated[int, Meta(ge=1, le=4096)]


class Options(RestartOptions, frozen=True):
    remainder: Annotated[
        Literal["keep", "drop", "pad"],
        Meta(description="What happens to records that do not fill a step on every rank."),
    ] = "keep"
    tail: Annotated[
        int,
        Meta(
            ge=1, description="How many unfilled steps a rank may drop or pad: one for each worker."
        ),
    ] = 1
    balance: Annotated[
        Literal["off", "equal", "within-one"],
        Meta(description="How far the ranks' numbers of steps may differ."),
    ] = "off"
    id_field: Annotated[
        str,
        Meta(description="The dotted path of the record's id. Without it, every integer is one."),
    ] = ""
    runtime: Annotated[
        Runtime,
        Meta(description="Start the ranks as processes, in this framework's distributed runtime."),
    ] = "none"
    ranks: Annotated[
        int,
        Meta(ge=2, le=MOST_RANKS, description="How many ranks a runtime starts."),
    ] = 2
