"""Seeds the shared shuffle by node, so shares overlap once a job has more than eight ranks."""

import random

GPUS_PER_NODE = 8


def make(records, rank, world_size, seed: int = 0):
    node = rank // GPUS_PER_NODE
    order = list(records)
    random.Random(seed + node).shuffle(order)
    return order[rank::world_size]
