"""Correct: the source with the most credit goes next, so the stream is nearly periodic.

Each rank joins the schedule at a random point, and reads its own slice in the same order in
every pass.
"""

import itertools
import random


def schedule(weights):
    credit = [0.0] * len(weights)
    while True:
        credit = [c + w for c, w in zip(credit, weights)]
        k = credit.index(max(credit))
        credit[k] -= 1
        yield k


def make(sources, weights, seed, rank, world_size):
    readers = [itertools.cycle(source[rank::world_size]) for source in sources]
    start = random.Random(f"{seed}/{rank}").randrange(1000)
    return (next(readers[k]) for k in itertools.islice(schedule(weights), start, None))
