"""One rank's share of an epoch, shuffled and resumable.

Every rank computes the same order from the seed and the epoch, and takes every `world_size`-th
record of it. Nothing may come from the process: not a global generator, not `hash()` of a
string, not the order of a set.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Share(Generic[T]):
    """The ranks' numbers of steps differ by at most one, or with `drop_remainder` not at all."""

    def __init__(
        self,
        records: Sequence[T],
        rank: int,
        world_size: int,
        seed: int = 0,
        *,
        drop_remainder: bool = False,
    ) -> None:
        if not 0 <= rank < world_size:
            raise ValueError(f"rank {rank} is not one of {world_size}")
        self.records = records
        self.rank = rank
        self.world_size = world_size
        self.seed = seed
        self.drop_remainder = drop_remainder
        self.epoch = 0
        self._step = 0
        self._resume_at = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def own_records(self) -> list[T]:
        order = list(self.records)
        random.Random(f"{self.seed} {self.epoch}").shuffle(order)
        if self.drop_remainder:
            del order[len(order) - len(order) % self.world_size :]
        return order[self.rank :: self.world_size]

    def __iter__(self) -> Iterator[T]:
        self._step, self._resume_at = self._resume_at, 0
        return self._counted(self.own_records()[self._step :])

    def _counted(self, rest: Sequence[T]) -> Iterator[T]:
        for record in rest:
            self._step += 1
            yield record

    def state_dict(self) -> dict[str, int]:
        """Return only the step, since the trainer sets the epoch."""
        return {"step": self._step}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._step = self._resume_at = state["step"]
