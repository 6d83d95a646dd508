"""A project's own loader, and the factory that lets feedcheck build it."""

import random
from collections.abc import Iterator, Sequence
from typing import Literal


class Batches:
    def __init__(self, examples: Sequence[int], batch_size: int, shuffle: bool) -> None:
        self.examples = examples
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.epoch = -1
        self.offset = 0
        self.resuming = False

    def __iter__(self) -> Iterator[list[int]]:
        if not self.resuming:
            self.epoch, self.offset = self.epoch + 1, 0
        self.resuming = False
        order = list(self.examples)
        if self.shuffle:
            random.Random(self.epoch).shuffle(order)
        return self.batches(order)

    def batches(self, order: list[int]) -> Iterator[list[int]]:
        while batch := order[self.offset : self.offset + self.batch_size]:
            self.offset += len(batch)
            yield batch

    def state_dict(self) -> dict[str, int]:
        return {"epoch": max(self.epoch, 0), "offset": self.offset}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.offset, self.resuming = state["epoch"], state["offset"], True


def make_loader(records: list[int], batch_size: Literal[1, 2, 8], shuffle: bool) -> Batches:
    return Batches(records, batch_size, shuffle)
