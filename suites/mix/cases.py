"""The cases and the options of the mix laws."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from feedcheck.toolkit.id_checks import IdField, Sampling

_Count = Annotated[int, Meta(ge=1)]
_Index = Annotated[int, Meta(ge=0)]
_Weight = Annotated[float, Meta(gt=0, lt=1)]


class Mixture(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The arguments of a mixer. Records are numbered from 0, through all sources in turn."""

    sizes: Annotated[list[_Count], Meta(min_length=2, max_length=255)]
    # This is None for a factory that takes no weights.
    weights: list[_Weight] | None
    params: dict[str, Any]
    # With option replicas, this is the number of groups of ranks.
    world_size: _Count = 1
    seed: _Index = 0
    epoch: Annotated[int, Meta(ge=0, le=1)] = 0

    def __post_init__(self) -> None:
        if self.weights is not None and len(self.weights) != len(self.sizes):
            raise ValueError("there must be one weight for each size")

    @property
    def sources(self) -> list[range]:
        edges = itertools.accumulate(self.sizes, initial=0)
        return [range(start, stop) for start, stop in itertools.pairwise(edges)]

    @property
    def shares(self) -> list[float]:
        """The declared share of each source: its weight, or else its part of all records."""
        return self.weights or [size / sum(self.sizes) for size in self.sizes]

    @property
    def lap_lengths(self) -> list[float]:
        """For each source, how many records of the mixture go by while it is read once."""
        return [size / share for size, share in zip(self.sizes, self.shares, strict=True)]

    def scaled(self, factor: int) -> Self:
        return replace(self, sizes=[size * factor for size in self.sizes])


def as_weights(percents: Sequence[int]) -> list[float]:
    """Return weights whose floats add up to exactly 1, since some mixers insist on that."""
    weights = [percent / 100 for percent in percents]
    return weights if sum(weights) == 1 else [*weights[:-1], 1 - sum(weights[:-1])]


def usual_weights(sources: int, rare: int | None = None) -> list[float]:
    """Return unequal weights in whole percents. Source `rare` gets 0.01."""
    others = sources if rare is None else sources - 1
    percents = [(60 if n % 2 else 90) // others for n in range(1, others)]
    percents.insert(0, (100 if rare is None else 99) - sum(percents))
    if rare is not None:
        percents.insert(rare, 1)
    return as_weights(percents)


class SharesCase(Mixture, frozen=True, kw_only=True):
    # Weights from this one up must be measured in each quarter as precisely as in the whole.
    quarters_from: float = 1.0


class LapsCase(Mixture, frozen=True, kw_only=True):
    # The mixture is read until its slowest source has gone round so often.
    laps: _Count = 3
    # If this names a source, the case asks only whether each record of that source ever comes.
    source: _Index | None = None


class Options(Struct, frozen=True):
    sampling: Sampling = "once"
    remainder: Annotated[
        Literal["keep", "drop"],
        Meta(description="Whether the records of a source that fill no step may never come."),
    ] = "keep"
    replicas: Annotated[
        int, Meta(ge=1, description="How many ranks read each batch, as under tensor parallelism.")
    ] = 1
    independent: Annotated[
        bool, Meta(description="Whether ranks and workers must choose their sources apart.")
    ] = False
    id_field: IdField = ""
