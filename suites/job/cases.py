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
    """One case: a job's arguments, and the batches in which the job is killed."""

    # This is None for a job that loads its own data.
    records: list[int] | None
    params: dict[str, Any]
    # Run n is killed in its batch `calls[n]`, counted from 1. The last run is not killed.
    calls: list[Positive] = []
    how: How = "kill"
    # A "torn" kill comes in the save after that batch, just before this file operation of the save.
    # With `size`, it comes while the next file is being written, when the file has that size.
    operation: NonNegative = 0
    size: NonNegative | None = None
    # Native code may write several files after one operation. This many of them are complete.
    files_done: NonNegative = 0
    # Only this rank dies at that operation, and the other ranks go on.
    alone: NonNegative | None = None
    # A cold case kills a real run and restarts it in a new interpreter. Other cases restart a fork
    # from a copy of the folder.
    cold: bool = False
    # The restart has this many ranks. With 0, it has as many as the first run.
    ranks: Annotated[int, Meta(ge=0, le=64)] = 0
    # A long job is not stopped before it has made this many batches.
    follow: NonNegative = 0

    def uninterrupted(self) -> "Kills":
        """Return the same job with no kill."""
        return Kills(records=self.records, params=self.params, follow=self.follow)

    @property
    def needs_real_kill(self) -> bool:
        """Whether a copy of the folder is not enough, as when a signal handler has to run."""
        return self.cold or self.alone is not None or self.how not in ("kill", "torn")


class Options(Struct, frozen=True):
    on_restart: Annotated[
        str | tuple[str, ...],
        Meta(
            description="Arguments that make the command resume, added once there is a checkpoint."
        ),
    ] = ""
    checkpoints: Annotated[
        str, Meta(description="A glob for checkpoints. {checkpoint} stands for its newest match.")
    ] = ""
    result: Annotated[
        str,
        Meta(description="A glob for the final model's files, if the job uses no torch or Keras."),
    ] = ""
    epochs: Annotated[
        int, Meta(ge=0, description="How many epochs the job trains, if feedcheck cannot tell.")
    ] = 0
    checkpoint_every: Annotated[
        int, Meta(ge=0, description="The most steps that a restart may have to do again.")
    ] = 0
    remainder: Annotated[
        Remainder,
        Meta(description="Whether an epoch's short last step may be dropped or padded."),
    ] = "auto"
    shuffle: Annotated[
        Literal["auto", "fixed"],
        Meta(description="With fixed, every epoch may have the same shuffled order."),
    ] = "auto"
    sampling: Annotated[
        Literal["once", "replacement"],
        Meta(description="With replacement, an epoch may repeat and leave out records."),
    ] = "once"
    order: Annotated[
        Literal["exact", "any"],
        Meta(description="With any, a restart may shuffle the records differently."),
    ] = "exact"
    tolerance: Annotated[
        float,
        Meta(ge=0, le=1, description="The relative tolerance for floats in the logged state."),
    ] = 1e-6
    ranks: Annotated[
        int, Meta(ge=1, le=32, description="The number of torch.distributed ranks.")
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
        tuple[str, ...], Meta(description="The command that follows --, if the job is a command.")
    ] = ()

    def __post_init__(self) -> None:
        if "rescale" in self.also and self.ranks < 2:
            raise CannotJudge("job.rescale needs a job with several ranks. Add --set ranks=2.")
        if self.on_restart and not self.command:
            raise CannotJudge(
                "option on_restart adds arguments to a command, and this job is a function. "
                "Leave the option out, and have the function look for a checkpoint in `folder`."
            )
        for name, glob in (("checkpoints", self.checkpoints), ("result", self.result)):
            if glob.startswith(("/", "{folder}")) or ".." in glob.split("/"):
                raise CannotJudge(
                    f"option {name} must be a glob within the job's folder, such as '*.pt'. "
                    f"Leave the folder's own path out of {glob!r}."
                )
        try:
            self.restart_words()
        except ValueError as error:
            raise CannotJudge(
                f"option on_restart cannot be split into words as a shell would: {error}."
            ) from None

    def restart_words(self) -> list[str]:
        if isinstance(self.on_restart, str):
            return shlex.split(self.on_restart)
        return [*self.on_restart]
