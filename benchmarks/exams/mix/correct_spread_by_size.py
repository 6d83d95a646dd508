"""Correct: it takes no weights and spreads each source evenly over one finite pass.

The ranks take turns at whole batches, so they may get different numbers of them.
"""

import numpy as np


def make(sources, seed, rank, world_size):
    rng = np.random.default_rng(seed)
    records = np.concatenate([rng.permutation(source) for source in sources])
    times = np.concatenate([(np.arange(len(s)) + rng.random(len(s))) / len(s) for s in sources])
    order = records[np.argsort(times)]
    return [order[i : i + 10] for i in range(0, len(order), 10)][rank::world_size]
