"""The cases and the options of the job laws."""

import shlex
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.core import CannotJudge
from feedcheck.training_log.rules import Remainder

Positive = Annotated[int, Meta(ge=1)]
NonNegative = Annotated[int, Meta(ge=0)]
# "preempt" is SIGTERM, "interrupt" is SIGINT, and "exception" is raised in the training step.
How = Literal["kill", "torn", "preempt", "interrupt", "exception"]


class Kills(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A job, and where it is killed."""

    # None when the job has data of its own.
    records: list[int] | None
    params: dict[str, Any]
    # For each run but the last: the batch in which it is killed, counted from 1.
    calls: list[Positive] = []
    how: How = "kill"
    # A torn save is the one after that batch. It ends just before this one of its file operations.
    # With `size`, it ends later: in the next file that is written, which is cut to that size.
    operation: NonNegative = 0
    size: NonNegative | None = None
    # Native code may write several files after one operation. This many of them are whole.
    files_done: NonNegative = 0
    # The rank that dies alone at that operation, while the others go on.
    alone: NonNegative | None = None
    # Whether the job is really killed and its restart is a new interpreter, where a copy of the
    # folder and a fork would have stood in for those.
    cold: bool = False
    # The number of ranks after the restart, if that changes.
    ranks: Annotated[int, Meta(ge=0, le=64)] = 0

    def uninterrupted(self) -> "Kills":
        return Kills(records=self.records, params=self.params)

    @property
    def needs_real_kill(self) -> bool:
        """A copy of the folder cannot show what a signal handler or a surviving rank does."""
        return self.cold or self.alone is not None or self.how not in ("kill", "torn")


class Options(Struct, frozen=True):
    on_restart: Annotated[
        str | tuple[str, ...],
        Meta(description="Words that are added to the command once the folder has a checkpoint."),
    ] = ""
    checkpoints: Annotated[
        str, Meta(description="A glob within the folder. {checkpoint} is its newest match.")
    ] = ""
    result: Annotated[
        str,
        Meta(description="For a job that cannot be watched: a glob of its final model's files."),
    ] = ""
    epochs: Annotated[
        int, Meta(ge=0, description="How many epochs the job trains, if that cannot be seen.")
    ] = 0
    checkpoint_every: Annotated[
        int, Meta(ge=0, description="The most steps that a restart may have to do again.")
    ] = 0
    remainder: Annotated[
        Remainder,
        Meta(description="Whether less than a step of each epoch may be dropped, or repeated."),
    ] = "auto"
    shuffle: Annotated[
        Literal["auto", "fixed"],
        Meta(description="Whether the data is shuffled only once, on purpose."),
    ] = "auto"
    sampling: Annotated[
        Literal["once", "replacement"],
        Meta(description="Whether records may repeat and be left out of an epoch."),
    ] = "once"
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
    replicas: Annotated[
        int, Meta(ge=1, le=32, description="How many ranks read the same batch.")
    ] = 1
    # Released configs and saved cases name "torn", which is now on whether or not it is listed.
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
        if self.on_restart and not self.command:
            raise CannotJudge(
                "option on_restart adds words to a command. A function looks in `folder` itself."
            )
        for name, glob in (("checkpoints", self.checkpoints), ("result", self.result)):
            if glob.startswith(("/", "{folder}")) or ".." in glob.split("/"):
                raise CannotJudge(
                    f"option {name} is a glob within the job's folder, such as '*.pt', and "
                    f"{glob!r} is not."
                )
        try:
            self.restart_words()
        except ValueError as error:
            raise CannotJudge(f"option on_restart cannot be split into words: {error}.") from None

    def restart_words(self) -> list[str]:
        is_text = isinstance(self.on_restart, str)
        return shlex.split(str(self.on_restart)) if is_text else [*self.on_restart]
