"""Fault: every source gets a whole number of slots in each batch, and at least one.

A weight of 0.01 becomes about 1 in 72, more than a third too much.
"""

import itertools


def make(sources, weights, rank, world_size):
    readers = [itertools.cycle(source[rank::world_size]) for source in sources]
    slots = [max(1, round(weight * 72)) for weight in weights]
    while True:
        yield [next(reader) for reader, n in zip(readers, slots) for _ in range(n)]
