"""One state can be loaded twice.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from torchdata import nodes


def mix(first, second, stop):
    sources, weights = {"a": first, "b": second}, {"a": 0.6, "b": 0.4}
    return nodes.MultiNodeWeightedSampler(sources, weights, stop, rank=0, world_size=1, seed=0)


def subject(records):
    ds = nodes.IterableWrapper(records)
    ds = mix(ds, nodes.IterableWrapper(records[::-2]), 'ALL_DATASETS_EXHAUSTED')
    return nodes.Loader(ds)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 104)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.load_state_dict(state_2)
iterator = iter(loader_3)
got_2 = take(iterator, 104)
compare(expected, got)
compare(expected, got_2)
