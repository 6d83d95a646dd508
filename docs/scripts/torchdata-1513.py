"""A cut inside any epoch resumes that epoch, and the next one is whole and in order.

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
    return nodes.Loader(ds)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def skip(iterator, count):
    for _ in itertools.islice(iterator, count):
        pass


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
skip(iterator, 1000000)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)
iterator = iter(loader)
next_epoch = take(iterator, 104)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 104)
iterator = iter(loader_2)
got_2 = take(iterator, 104)
compare(expected, got)
compare(next_epoch, got_2)
