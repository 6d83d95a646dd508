"""The options of `audit`, which state facts about a run that its log does not hold."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from feedcheck.training_log.rules import Remainder


class Options(Struct, frozen=True):
    remainder: Annotated[
        Remainder,
        Meta(description="Whether an epoch's last step may be dropped or padded."),
    ] = "auto"
    order: Annotated[
        Literal["exact", "any"],
        Meta(description="Whether a step that is redone after a restart may have other records."),
    ] = "exact"
    replicas: Annotated[
        int, Meta(ge=1, description="How many ranks read the same batch, as in tensor parallelism.")
    ] = 1
    sampling: Annotated[
        Literal["once", "replacement"],
        Meta(description="Whether records may repeat and be left out, as with a weighted sampler."),
    ] = "once"
    records: Annotated[
        int,
        Meta(ge=0, description="How many records or token rows an epoch has, or 0 if unknown."),
    ] = 0
    finished: Annotated[
        bool, Meta(description="Whether the run has ended, at the end of an epoch.")
    ] = False
    against: Annotated[
        str, Meta(description="The log of an uninterrupted run, or of the loader alone.")
    ] = ""
    mix: Annotated[
        str, Meta(description="Each source's share of the rows, as in web:0.7,code:0.3.")
    ] = ""
    programs: Annotated[
        Literal["same", "any"],
        Meta(description="Whether a restart may run a script with a different name."),
    ] = "same"
