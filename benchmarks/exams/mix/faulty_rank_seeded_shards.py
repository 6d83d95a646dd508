"""Fault: each rank shuffles a source with its own seed before it takes its slice.

The shares of the mix are right, but the ranks' slices overlap and leave records out.
"""

import itertools
import random


def make(sources, weights, seed, rank, world_size):
    rng = random.Random(seed + rank)
    readers = [
        itertools.cycle(rng.sample(source, len(source))[rank::world_size]) for source in sources
    ]
    while True:
        yield [next(reader) for reader in rng.choices(readers, weights, k=16)]
