"""Fault: shards are cut by floor division, so a source's last few records go to no rank.

The same records are lost in every pass. It shows only where the ranks do not divide a source.
"""

import numpy as np


def passes(shard, rng):
    while True:
        yield from rng.permutation(shard)


def make(sources, weights, seed, rank, world_size):
    rng = np.random.default_rng([seed, rank])
    readers = []
    for source in sources:
        size = len(source) // world_size
        readers.append(passes(source[rank * size : (rank + 1) * size], rng))
    while True:
        yield np.array([next(readers[k]) for k in rng.choice(len(sources), 32, p=weights)])
