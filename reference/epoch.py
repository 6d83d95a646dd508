"""A sampler, and noise for augmentation, that depend on nothing but the seed and the epoch.

    sampler = Sampler(len(dataset), seed=0)
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        for batch in DataLoader(dataset, sampler=sampler): ...

No generator outlives a pass, so a worker, a restart or a dropped pass cannot change what comes.
"""

import random
from collections.abc import Iterator


class Sampler:
    """This sampler yields every index once in each epoch. All orders are equally likely."""

    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self.seed = seed
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        # The seed is a string, since with `seed + epoch` the next seed would replay these epochs.
        return iter(random.Random(f"{self.seed} {self.epoch}").sample(range(self.size), self.size))


def generator_for(seed: int, epoch: int, index: int) -> random.Random:
    """Return the generator for one record's augmentation, whichever worker reads the record."""
    return random.Random(f"{seed} {epoch} {index}")
