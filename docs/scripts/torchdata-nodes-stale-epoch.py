"""Any sequence of steps, saves and restarts yields the uninterrupted stream.

Exits with 1 while that does not hold.
"""

import copy
import itertools
import numpy
import pprint
import random
import sys
import torch
from torchdata import nodes


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def subject(records):
    ds = nodes.IterableWrapper(records)
    ds = nodes.Loader(ds)
    return ds


def epochs(loader, iterator, epoch, *told_of_it):
    yield from iterator
    last_with_data = epoch
    while (epoch := epoch + 1) <= last_with_data + 16:
        for each in told_of_it:
            each.set_epoch(epoch)
        for element in loader:
            last_with_data = epoch
            yield element


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\ngot      {got}")


def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
iterator = epochs(loader, iterator, 0)
expected = take(iterator, 2)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected_2 = take(iterator, 5)
state_3 = copy.deepcopy(state_2)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_3)
iterator = iter(loader_2)
iterator = epochs(loader_2, iterator, 0)
got = take(iterator, 1)
state_4 = loader_2.state_dict()
state_5 = copy.deepcopy(state_4)
got_2 = take(iterator, 4)
compare(expected + expected_2, expected + got + got_2)
state_6 = copy.deepcopy(state_5)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.load_state_dict(state_6)
iterator = iter(loader_3)
iterator = epochs(loader_3, iterator, 0)
got_3 = take(iterator, 4)
compare(expected + expected_2, expected + got + got_3)
