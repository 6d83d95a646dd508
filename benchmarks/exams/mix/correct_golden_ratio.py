"""Correct: a golden-ratio sequence picks the sources, and a coprime stride walks each of them.

Neither is a shuffle, yet the shares are unbiased and every pass holds each record once.
"""

import bisect
import itertools
import math
import random


def walk(source, rng):
    stride = rng.randrange(1, len(source) + 1)
    while math.gcd(stride, len(source)) != 1:
        stride += 1
    return (source[i * stride % len(source)] for i in itertools.count(rng.randrange(len(source))))


def make(sources, weights, seed):
    rng = random.Random(seed)
    readers = [walk(source, rng) for source in sources]
    edges = list(itertools.accumulate(weights))[:-1]
    point = rng.random()
    while True:
        point = (point + (math.sqrt(5) - 1) / 2) % 1
        yield next(readers[bisect.bisect(edges, point)])
