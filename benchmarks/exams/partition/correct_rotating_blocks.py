"""Gives out contiguous blocks of a shared shuffle, and rotates the larger blocks by epoch."""

import random


class Blocks:
    def __init__(self, records, rank, world_size, seed):
        self.records, self.rank, self.world_size, self.seed = records, rank, world_size, seed
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        order = list(self.records)
        random.Random(f"{self.seed}:{self.epoch}").shuffle(order)
        slot = (self.rank + self.epoch) % self.world_size
        start, stop = (len(order) * i // self.world_size for i in (slot, slot + 1))
        return iter(order[start:stop])


def make(records, rank, world_size, seed: int = 0):
    return Blocks(records, rank, world_size, seed)
