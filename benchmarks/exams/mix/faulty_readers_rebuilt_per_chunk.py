"""Fault: the readers are reshuffled and restarted for every chunk of the schedule.

No chunk repeats a record needlessly, but the next chunk forgets what has been read.
"""

import itertools

import numpy as np


def make(sources, weights, seed):
    for chunk in itertools.count():
        rng = np.random.default_rng([seed, chunk])
        readers = [itertools.cycle(rng.permutation(source).tolist()) for source in sources]
        for k in rng.choice(len(sources), size=512, p=weights):
            yield next(readers[k])
