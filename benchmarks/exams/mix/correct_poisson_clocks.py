"""Correct: each source is a Poisson clock whose rate is its weight, and the clocks are merged.

A rank's share of a source is fixed by a shuffle that all ranks agree on. A new pass is shuffled
afresh, so a record may end one pass and begin the next.
"""

import heapq
import random


def arrivals(shard, rate, rng):
    now = 0.0
    while rate > 0 and shard:
        for record in rng.sample(shard, len(shard)):
            now += rng.expovariate(rate)
            yield now, record


def make(sources, weights, seed, rank, world_size):
    clocks = []
    for k, (source, weight) in enumerate(zip(sources, weights)):
        order = random.Random(f"{seed}/{k}").sample(source, len(source))
        shard = order[(rank + k) % world_size :: world_size]
        clocks.append(arrivals(shard, weight, random.Random(f"{seed}/{k}/{rank}")))
    return (record for _, record in heapq.merge(*clocks))
