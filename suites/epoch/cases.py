"""The cases and the options of the epoch laws."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.id_checks import DataParams, IdField, Padding, Sampling, is_listed
from feedcheck.toolkit.trainers import TrainerName


class Loading(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The arguments of a loader, and the numbers that some laws need for reading it."""

    # This is None if the factory has data of its own.
    records: list[int] | None
    params: dict[str, Any]
    # The factory's parameter `seed` and the global generators both get this.
    seed: Annotated[int, Meta(ge=0)] = 0
    # epoch.abandon drops a pass after this many elements. epoch.errors makes this index raise.
    at: Annotated[int, Meta(ge=0)] = 0
    # epoch.once reads this many passes.
    passes: Annotated[int, Meta(ge=1)] = 3


class Options(Struct, frozen=True):
    shuffle: Annotated[
        Literal["auto", "off", "fixed", "local", "full"],
        Meta(description="How the loader shuffles: not at all, once, in a buffer, or everything."),
    ] = "auto"
    noise: Annotated[
        str,
        Meta(description="The dotted path of a field that holds a random float, or an array."),
    ] = ""
    remainder: Annotated[
        Literal["keep", "drop", "pad", "subset"],
        Meta(description="What happens to records that do not fill a batch."),
    ] = "keep"
    tail: Annotated[
        int,
        Meta(ge=1, description="How many batches may be dropped or padded: one for each worker."),
    ] = 1
    errors: Annotated[
        Literal["raise", "skip"],
        Meta(description="What the loader does with a record that cannot be read."),
    ] = "raise"
    id_field: IdField = ""
    padding: Padding = "auto"
    sampling: Sampling = "once"
    data_params: DataParams = ()
    trainer: TrainerName = "none"
    endless: Annotated[
        bool, Meta(description="Whether one pass holds several laps of the records, or never ends.")
    ] = False
    overlap: Annotated[
        int,
        Meta(ge=0, le=10_000, description="How many records may come in a neighbouring lap."),
    ] = 0
    times: Annotated[
        Annotated[int, Meta(ge=1)] | Annotated[str, Meta(pattern=r"^[^\W\d]\w*$")],
        Meta(description="How often each record comes in an epoch, or the parameter that says so."),
    ] = 1

    def is_padding(self, id: Id) -> bool:
        return is_listed(id, self.padding)
