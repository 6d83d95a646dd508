"""Correct: the weights hold until a source runs out, and then the others share its place.

The stream is finite, holds every record once and ends with a single source.
"""

import random


def make(sources, weights, seed, rank, world_size):
    rng = random.Random(f"{seed}-{rank}")
    shards = [source[rank::world_size] for source in sources]
    queues = {k: rng.sample(shard, len(shard)) for k, shard in enumerate(shards) if shard}
    while queues:
        (k,) = rng.choices(list(queues), [weights[k] for k in queues])
        yield queues[k].pop()
        if not queues[k]:
            del queues[k]
