"""Renews its seed every fourth epoch from a rank's own generator, so shares then overlap."""

import random


class Sampler:
    renew_every = 4

    def __init__(self, records, rank, world_size):
        self.records, self.rank, self.world_size = records, rank, world_size
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        seed, local = 1234, random.Random(self.rank)
        for _ in range(self.epoch // self.renew_every):
            seed = local.getrandbits(32)
        order = random.Random(seed + self.epoch).sample(list(self.records), len(self.records))
        yield from order[self.rank :: self.world_size]


def make(records, rank, world_size):
    return Sampler(records, rank, world_size)
