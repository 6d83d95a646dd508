"""The rules by which `job` and `audit` both count what a model has learnt from. They are pure."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

Remainder = Literal["auto", "keep", "drop", "pad"]


def void_from(first_steps: Sequence[float]) -> list[float]:
    """For each life of one rank, oldest first: the step from which restarts have undone its work.

    A life whose first step is s goes on from a checkpoint of step s, so the model keeps nothing
    that earlier lives did from step s on. Give `math.inf` for a life that logged nothing.
    """
    bounds, bound = [], math.inf
    for first in reversed(first_steps):
        bounds.append(bound)
        bound = min(bound, first)
    return bounds[::-1]


class Allowance(NamedTuple):
    """How many records one epoch may leave out, and how many it may repeat."""

    lost: int
    repeated: int

    def covers(self, lost: int, repeated: int) -> bool:
        """An epoch's last step is dropped or padded, never both: both mean other records."""
        return lost <= self.lost and repeated <= self.repeated and not (lost and repeated)


def allowance(remainder: Remainder, widest_step: int) -> Allowance:
    """`widest_step` is the most records that one step has, on all ranks together."""
    less_than_a_step = max(widest_step - 1, 0)
    return Allowance(
        lost=less_than_a_step if remainder in ("auto", "drop") else 0,
        repeated=less_than_a_step if remainder in ("auto", "pad") else 0,
    )


def replica_groups(data: Mapping[int, Hashable], replicas: int) -> list[list[int]] | None:
    """The groups of `replicas` ranks that read the same data, which is given by rank.

    None means that the ranks cannot be grouped so, because some members disagree. Twice as many
    ranks with the same data make two groups, whose records then count as repeated.
    """
    alike: dict[Hashable, list[int]] = {}
    for rank in sorted(data):
        alike.setdefault(data[rank], []).append(rank)
    if any(len(ranks) % replicas for ranks in alike.values()):
        return None
    return sorted(
        ranks[start : start + replicas]
        for ranks in alike.values()
        for start in range(0, len(ranks), replicas)
    )
