"""A state saved after StopIteration goes on with what the saved pipeline would yield next.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from torch.utils.data import Sampler
from torchdata import nodes


class Rotating(Sampler):
    """A sampler with no state, whose order depends only on the epoch that it is given."""

    def __init__(self, size):
        self.size = size
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return self.size

    def __iter__(self):
        return iter([(index + self.epoch) % self.size for index in range(self.size)])


def mix(first, second, stop):
    sources, weights = {"a": first, "b": second}, {"a": 0.6, "b": 0.4}
    return nodes.MultiNodeWeightedSampler(sources, weights, stop, rank=0, world_size=1, seed=0)


def subject(records):
    ds = nodes.MapStyleWrapper(records, Rotating(len(records)))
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


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 106)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
iterator = iter(loader)
next_epoch = take(iterator, 106)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 106)
compare(next_epoch, got)
