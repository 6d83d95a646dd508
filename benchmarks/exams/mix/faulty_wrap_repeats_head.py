"""Fault: the cursor wraps one place early, so the last record of every source is never read.

The shares are right, but each source starts to repeat before it has been gone through.
"""

import random


def make(sources, weights, seed):
    rng = random.Random(seed)
    orders = [rng.sample(source, len(source)) for source in sources]
    cursors = [0] * len(sources)
    while True:
        (k,) = rng.choices(range(len(sources)), weights)
        yield orders[k][cursors[k]]
        cursors[k] += 1
        if cursors[k] >= len(orders[k]) - 1:
            cursors[k] = 0
