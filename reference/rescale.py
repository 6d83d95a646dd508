"""A loader that goes on with any number of ranks, and any batch size, from rank 0's state.

All ranks share one order of the records, and each step takes the next records for all ranks. The
state is the job's position in that order, so it is the same on every rank and for any world size.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Rescalable(Generic[T]):
    def __init__(
        self, records: Sequence[T], rank: int, world_size: int, batch_size: int = 1, seed: int = 0
    ) -> None:
        self.records = records
        self.rank = rank
        self.world_size = world_size
        self.batch_size = batch_size
        self.seed = seed
        self.epoch = 0
        self.position = 0
        self._resume_at = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[T]]:
        self.position, self._resume_at = self._resume_at, 0
        order = list(self.records)
        random.Random(f"{self.seed} {self.epoch}").shuffle(order)
        return self._batches(order)

    def _batches(self, order: list[T]) -> Iterator[list[T]]:
        while step := order[self.position : self.position + self.world_size * self.batch_size]:
            self.position += len(step)
            if batch := step[self.rank :: self.world_size]:
                yield batch

    def state_dict(self) -> dict[str, int]:
        """Return only the position, since the trainer sets the epoch."""
        return {"position": self.position}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self.position = self._resume_at = state["position"]
