"""Shuffles by blocks above 500 records to save memory, and then forgets the last short block."""

import random

IN_MEMORY_LIMIT = 500
BLOCK = 64


class Loader:
    def __init__(self, records, seed):
        self.records, self.rng = records, random.Random(seed)

    def _blocks(self):
        size = len(self.records)
        if size <= IN_MEMORY_LIMIT:
            return [range(size)]
        return [range(i * BLOCK, (i + 1) * BLOCK) for i in range(size // BLOCK)]

    def __iter__(self):
        blocks = self._blocks()
        self.rng.shuffle(blocks)
        for block in blocks:
            for index in self.rng.sample(block, len(block)):
                yield self.records[index]


def make(records, seed):
    return Loader(records, seed)
