"""The cases and the options of the job laws."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.core import CannotJudge

Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0)]


class Kills(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A job, and where it is killed."""

    # None when the job has data of its own.
    records: list[int] | None
    params: dict[str, Any]
    # For each life but the last: the call of `feedcheck.log` in which it ends, counted from 1.
    calls: list[Positive] = []
    how: Literal["kill", "torn", "preempt"] = "kill"
    # A torn save is the one after that call. It ends at this one of its file operations, or with
    # a `size` at the first file that then grows beyond it.
    operation: Count = 0
    size: Count | None = None
    # Whether the restart is a new interpreter, where it could have been a fork.
    cold: bool = False
    # The number of ranks after the restart, if that changes.
    ranks: Annotated[int, Meta(ge=0, le=64)] = 0

    def uninterrupted(self) -> "Kills":
        return Kills(records=self.records, params=self.params)


class Options(Struct, frozen=True):
    epochs: Annotated[
        int, Meta(ge=0, description="How many epochs the job trains. It turns job.epochs on.")
    ] = 0
    checkpoint_every: Annotated[
        int, Meta(ge=0, description="The most steps that a restart may have to do again.")
    ] = 0
    remainder: Annotated[
        Literal["keep", "drop", "pad"],
        Meta(description="Whether less than a step of each epoch may be dropped, or repeated."),
    ] = "keep"
    order: Annotated[
        Literal["exact", "any"],
        Meta(description="Whether records may come in another order after a restart."),
    ] = "exact"
    tolerance: Annotated[
        float, Meta(ge=0, le=1, description="The relative tolerance for floats in the state.")
    ] = 1e-6
    ranks: Annotated[
        int, Meta(ge=1, le=32, description="The number of ranks, on torch.distributed.")
    ] = 1
    also: Annotated[
        tuple[Literal["torn", "preempt", "rescale"], ...],
        Meta(description="The opt-in laws that are turned on."),
    ] = ()
    command: Annotated[
        tuple[str, ...], Meta(description="The words after --, for a job that is a command.")
    ] = ()

    def __post_init__(self) -> None:
        if "rescale" in self.also and self.ranks < 2:
            raise CannotJudge("job.rescale needs several ranks to start from. Add --set ranks=2.")
