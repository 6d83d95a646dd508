"""Fault: the quotas are laid end to end and mixed only by a small shuffle buffer.

The whole stream has the right shares, but its quarters do not.
"""

import random


def make(sources, weights, seed):
    rng = random.Random(seed)
    total = min(len(source) / weight for source, weight in zip(sources, weights))
    buffer = []
    for source, weight in zip(sources, weights):
        for record in rng.sample(source, min(len(source), round(total * weight))):
            buffer.append(record)
            if len(buffer) > 64:
                yield buffer.pop(rng.randrange(len(buffer)))
    rng.shuffle(buffer)
    yield from buffer
