"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def prepare(loader, **settings):
    return prepare_data_loader(loader, use_stateful_dataloader=True, **settings)


def subject(records):
    ds = DataLoader(records, batch_size=1, shuffle=True, generator=seeded(0))
    return prepare(ds)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [element.tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3]

seed_globals(0)
loader = subject(records=list(records))
loader.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 105)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 107)
compare(expected, got)
