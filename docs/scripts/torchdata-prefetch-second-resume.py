"""Restore, take one element or more, save and restore again: nothing is lost or repeated.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from torchdata import nodes
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler


def subject(records):
    ds = nodes.MapStyleWrapper(records, StatefulDistributedSampler(records, 1, rank=0))
    return nodes.Loader(nodes.Prefetcher(ds, 1, snapshot_frequency=2))


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3, 4]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 2)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 107)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 1)
state_3 = loader_2.state_dict()
state_4 = copy.deepcopy(state_3)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.load_state_dict(state_4)
iterator = iter(loader_3)
got_2 = take(iterator, 107)
compare(expected, got + got_2)
