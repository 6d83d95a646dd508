"""What the user can tell `audit` that the log does not."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from feedcheck.training_log.rules import Remainder


class Options(Struct, frozen=True):
    remainder: Annotated[
        Remainder,
        Meta(description="Whether less than a step of each epoch may be dropped, or repeated."),
    ] = "auto"
    order: Annotated[
        Literal["exact", "any"],
        Meta(description="Whether a step that is done again may have other records."),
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
        Meta(ge=0, description="How many records, or rows of tokens, an epoch has; 0: unknown."),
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
        Meta(description="Whether a restart may run a script of another name."),
    ] = "same"
