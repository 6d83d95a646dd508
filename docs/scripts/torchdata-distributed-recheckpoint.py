"""A state saved straight after a load, before or after iter(), is as good as the one loaded.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler


def subject(records):
    data = records
    sampler = StatefulDistributedSampler(data, 2, rank=0, shuffle=False)
    return StatefulDataLoader(data, batch_size=1, sampler=sampler)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [element.tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1]

seed_globals(0)
loader = subject(records=list(records))
loader.sampler.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
take(iterator, 101)
loader.sampler.set_epoch(1)
iterator = iter(loader)
take(iterator, 102)
copy.deepcopy(state_2)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.sampler.set_epoch(0)
loader_2.load_state_dict(state_2)
state_4 = loader_2.state_dict()
state_5 = copy.deepcopy(state_4)
copy.deepcopy(state_5)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.sampler.set_epoch(0)
loader_3.load_state_dict(state_5)
loader_3.sampler.set_epoch(0)
iterator = iter(loader_3)
got = take(iterator, 102)
compare([], got)
