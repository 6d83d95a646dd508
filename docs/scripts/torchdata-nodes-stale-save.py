"""Any sequence of steps, saves and restarts yields the uninterrupted stream.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from torchdata import nodes


def subject(records):
    ds = nodes.IterableWrapper(records)
    return nodes.Loader(ds)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def epochs(loader, iterator, epoch, *epoch_setters):
    yield from iterator
    last_with_data = epoch
    while (epoch := epoch + 1) <= last_with_data + 16:
        for each in epoch_setters:
            each.set_epoch(epoch)
        for element in loader:
            last_with_data = epoch
            yield element


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
iterator = epochs(loader, iterator, 0)
expected = take(iterator, 5)
state_3 = copy.deepcopy(state_2)
del iterator
loader.load_state_dict(state_3)
state_4 = loader.state_dict()
state_5 = copy.deepcopy(state_4)
iterator = iter(loader)
iterator = epochs(loader, iterator, 0)
got = take(iterator, 1)
got_2 = take(iterator, 4)
state_6 = copy.deepcopy(state_5)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_6)
iterator = iter(loader_2)
iterator = epochs(loader_2, iterator, 0)
got_3 = take(iterator, 5)
compare(expected, got + got_2)
compare(expected, got_3)
