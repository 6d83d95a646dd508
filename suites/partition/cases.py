"""The cases and the options of the partition laws."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.suites.programs.options import RestartOptions, contradiction
from feedcheck.suites.resume.cases import Cut
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.id_checks import DataParams, Padding, Sampling, is_listed
from feedcheck.toolkit.rank_runtimes import Runtime

MOST_RANKS = 8


class Split(Cut, frozen=True, kw_only=True, omit_defaults=True):
    """A list of records that is split over ranks. partition.resume saves every rank at `cut`.

    `world_size` counts the shares. With option `replicas`, each has that many ranks.
    """

    world_size: Annotated[int, Meta(ge=1, le=4096)]


class Resize(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Every rank takes `steps` steps and saves. A job with `world_size` ranks then continues."""

    steps: Annotated[int, Meta(ge=0)]
    world_size: Annotated[int, Meta(ge=1, le=4096)]
    # The new job has these values in place of the old job's parameters.
    params: dict[str, Any] = {}


class Rescaling(Split, frozen=True, kw_only=True, omit_defaults=True):
    changes: Annotated[list[Resize], Meta(min_length=1)]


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
        Literal["auto", "off", "equal", "within-one"],
        Meta(description="How far the ranks' numbers of steps may differ."),
    ] = "auto"
    padding: Padding = "auto"
    replicas: Annotated[
        int,
        Meta(ge=1, le=64, description="How many ranks read each batch, as in tensor parallelism."),
    ] = 1
    sampling: Sampling = "once"
    data_params: DataParams = ()
    endless: Annotated[
        bool,
        Meta(description="Whether the streams repeat their records for ever."),
    ] = False
    runtime: Annotated[
        Runtime,
        Meta(description="Start the ranks as processes, in this framework's distributed runtime."),
    ] = "none"
    ranks: Annotated[
        int,
        Meta(ge=2, le=MOST_RANKS, description="How many ranks a runtime starts."),
    ] = 2
    rescale: Annotated[
        Literal["off", "rank0", "all"],
        Meta(description="What a job of another size loads: rank 0's state, or a list of all."),
    ] = "off"
    redraw: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(description="The parameters that may change at a rescale."),
    ] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.endless and self.balance not in ("auto", "off"):
            raise contradiction("endless", "balance", "endless streams have no number of steps")
        if self.endless and self.rescale != "off":
            raise contradiction("endless", "rescale", "a rescale is judged over one epoch")

    @property
    def spare_steps(self) -> int:
        """The number of steps that one rank may take more than another."""
        if self.balance == "auto":  # Dropping and padding are there to make the steps equal.
            return 1 if self.remainder == "keep" else 0
        return 1 if self.balance == "within-one" else 0

    def is_padding(self, id: Id) -> bool:
        return is_listed(id, self.padding)
