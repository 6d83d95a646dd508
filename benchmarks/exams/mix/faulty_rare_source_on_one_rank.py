"""Fault: the lightest source is read by rank 0 alone, which does not raise its weight.

One rank is right. On several, that source's share is divided by about the number of ranks.
"""

import itertools
import random


def make(sources, weights, seed, rank, world_size):
    rng = random.Random(f"{seed}:{rank}")
    lightest = min(range(len(sources)), key=lambda k: weights[k])
    readers, odds = [], []
    for k, (source, weight) in enumerate(zip(sources, weights)):
        if k == lightest and rank != 0:
            continue
        readers.append(itertools.cycle(source if k == lightest else source[rank::world_size]))
        odds.append(weight)
    while True:
        yield next(rng.choices(readers, odds)[0])
