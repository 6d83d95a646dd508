"""Correct: all ranks draw the same source counts, and each batch is grouped by source.

The ranks' noise is therefore shared, but unbiased. Shards are contiguous and of unequal sizes,
and each is reshuffled only after it has been read through.
"""

import numpy as np


def passes(shard, rng):
    while True:
        yield from rng.permutation(shard)


def make(sources, weights, seed, rank, world_size):
    shared = np.random.default_rng(seed)
    readers = [
        passes(np.array_split(source, world_size)[rank], np.random.default_rng([seed, rank, k + 1]))
        for k, source in enumerate(sources)
    ]
    while True:
        counts = shared.multinomial(24, np.asarray(weights) / np.sum(weights))
        yield np.array([next(reader) for reader, n in zip(readers, counts) for _ in range(n)])
