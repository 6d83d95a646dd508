"""Fault: with no weights it should follow the sizes, but it picks evenly among open sources.

Every record comes once, so the totals look right. The small sources are used up early.
"""

import random


def make(sources, seed, rank, world_size):
    rng = random.Random(f"{seed}/{rank}")
    queues = [list(source[rank::world_size]) for source in sources]
    while queues := [queue for queue in queues if queue]:
        yield rng.choice(queues).pop()
