"""Correct: each batch holds one source, and sources have different batch sizes.

The odds of a batch are the weight divided by the batch size, so the records' shares are right,
though they come in runs.
"""

import itertools
import random


def make(sources, weights, seed):
    rng = random.Random(seed)
    readers = [itertools.cycle(rng.sample(source, len(source))) for source in sources]
    sizes = [(8, 3, 5)[k % 3] for k in range(len(sources))]
    odds = [weight / size for weight, size in zip(weights, sizes)]
    while True:
        (k,) = rng.choices(range(len(sources)), odds)
        yield list(itertools.islice(readers[k], sizes[k]))
