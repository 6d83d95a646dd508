"""The cases and the options of the partition laws."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.toolkit.runtimes import Runtime

MOST_RANKS = 8
Count = Annotated[int, Meta(ge=0)]


class Split(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    records: list[int]
    world_size: Annotated[int, Meta(ge=1, le=4096)]
    params: dict[str, Any]
    seed: Count = 0
    # Given to `set_epoch`, where the stream has it. A later epoch is a second pass.
    epoch: Count = 0
    # The step at which every rank is saved.
    cut: Count = 0


class Options(Struct, frozen=True):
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
