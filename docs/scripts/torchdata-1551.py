"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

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
    ds = nodes.Mapper(ds, lambda x: x if x % 4 != 2 else None)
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
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 104)
compare(expected, got)
