"""Fault: each record carries its source's weight, which is never divided by the source's size.

A source's share comes out in proportion to weight times size.
"""

import numpy as np


def make(sources, weights, seed):
    rng = np.random.default_rng(seed)
    records = np.concatenate(sources)
    mass = np.repeat(weights, [len(source) for source in sources])
    order = np.argsort(rng.exponential(size=len(records)) / mass)
    return records[order].tolist()
