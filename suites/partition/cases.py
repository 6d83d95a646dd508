"""The cases and the options of the partition laws."""

from typing import Annotated, Literal

from msgspec import Meta

from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.options import RestartOptions, contradiction
from feedcheck.toolkit import Id, Runtime

MOST_RANKS = 8


class Split(Cut, frozen=True, kw_only=True, omit_defaults=True):
    """Records shared out over ranks. `cut` is the step at which every rank is saved."""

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
    padding: Annotated[
        Literal["any", "none"] | tuple[int | str, ...],
        Meta(description="The ids that may come though they are no records."),
    ] = "any"
    endless: Annotated[
        bool,
        Meta(description="Whether the streams go round their records for ever."),
    ] = False
    runtime: Annotated[
        Runtime,
        Meta(description="Start the ranks as processes, in this framework's distributed runtime."),
    ] = "none"
    ranks: Annotated[
        int,
        Meta(ge=2, le=MOST_RANKS, description="How many ranks a runtime starts."),
    ] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.endless and self.balance != "off":
            raise contradiction("endless", "balance", "endless streams have no number of steps")

    def is_padding(self, id: Id) -> bool:
        """Whether it is listed. The command line has only text, so 0 and "0" are one."""
        text = id.decode(errors="replace") if isinstance(id, bytes) else str(id)
        return not isinstance(self.padding, str) and text in map(str, self.padding)
