"""The cases and the options of the reduce laws."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(ge=1)]


class Batching(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One way to split records into batches and over ranks."""

    # This is None if the subject has data of its own.
    records: list[int] | None
    params: dict[str, Any]
    batch_size: Positive
    accumulate: Positive = 1
    ranks: Annotated[int, Meta(ge=1, le=16)] = 1
    # For reduce.settings, this holds the parameter whose value differs from that in `params`.
    changed: dict[str, Any] = {}

    @property
    def window(self) -> int:
        """Return the number of records that one full update draws on, over all ranks."""
        return self.batch_size * self.accumulate * self.ranks


class Options(Struct, frozen=True):
    tolerance: Annotated[
        float,
        Meta(gt=0, lt=0.25, description="The relative difference that counts as rounding."),
    ] = 1e-4
    same_for: Annotated[
        tuple[str, ...],
        Meta(description="Parameters, such as packing, whose value must not change the result."),
    ] = ()
    remainder: Annotated[
        Literal["keep", "drop", "pad"],
        Meta(description="Whether training may drop a short last step, or fill it with repeats."),
    ] = "keep"
    command: Annotated[
        tuple[str, ...], Meta(description="The words after --, for a run that is a command.")
    ] = ()
