"""Fault: the weights choose batches, but sources have different batch sizes.

Every second source has long documents and smaller batches, so it gets too few records.
"""

import itertools
import random


def make(sources, weights, seed):
    rng = random.Random(seed)
    readers = [itertools.cycle(rng.sample(source, len(source))) for source in sources]
    while True:
        (k,) = rng.choices(range(len(sources)), weights)
        yield list(itertools.islice(readers[k], 3 if k % 2 else 6))
