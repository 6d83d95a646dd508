"""Correct: the quotas of each block of 20 are rounded at random, without bias.

Most blocks hold nothing from a rare source. The DataLoader's batches cut across the blocks.
"""

import itertools

import numpy as np
from torch.utils.data import DataLoader, IterableDataset


class Blend(IterableDataset):
    def __init__(self, shards, weights, seed):
        self.shards, self.weights, self.seed = shards, weights, seed

    def __iter__(self):
        rng = np.random.default_rng(self.seed)
        readers = [itertools.cycle(rng.permutation(shard).tolist()) for shard in self.shards]
        edges = np.cumsum(self.weights)[:-1]
        while True:
            picks = np.searchsorted(edges, (np.arange(20) + rng.random()) / 20, side="right")
            for k in rng.permutation(picks):
                yield next(readers[k])


def make(sources, weights, seed, rank, world_size):
    blend = Blend([source[rank::world_size] for source in sources], weights, [seed, rank])
    return DataLoader(blend, batch_size=7, collate_fn=list)
