"""Pure rules that `job` and `audit` share for counting the data that a model was trained on."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

Remainder = Literal["auto", "keep", "drop", "pad"]


def void_from(first_steps: Sequence[float]) -> list[float]:
    """Given each attempt's first step, return the step from which its work was thrown away.

    Attempts come oldest first. An attempt that begins at step s has loaded a checkpoint of step s,
    so the model keeps nothing that earlier attempts did from step s on. Pass `math.inf` for an
    attempt that logged nothing.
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
        """Return whether these counts are allowed. A last step is dropped or padded, never both."""
        return lost <= self.lost and repeated <= self.repeated and not (lost and repeated)


def allowance(remainder: Remainder, widest_step: int) -> Allowance:
    """Return how many records an epoch may lose or repeat under option `remainder`.

    `widest_step` is the largest number of records in one step, on all ranks together.
    """
    less_than_a_step = max(widest_step - 1, 0)
    return Allowance(
        lost=less_than_a_step if remainder in ("auto", "drop") else 0,
        repeated=less_than_a_step if remainder in ("auto", "pad") else 0,
    )


def replica_groups(data: Mapping[int, Hashable], replicas: int) -> list[list[int]] | None:
    """Split the ranks into groups of `replicas` that read the same data, given by rank.

    Return None if the ranks do not form whole groups. If twice `replicas` ranks read the same data,
    they form two groups, and their records later count as repeated.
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
