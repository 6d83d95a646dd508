"""Restore, take one element or more, save and restore again: nothing is lost or repeated.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from datasets import Dataset
from torchdata.stateful_dataloader import StatefulDataLoader


def subject(records):
    ds = Dataset.from_dict(dict(id=records)).to_iterable_dataset(num_shards=2)
    return StatefulDataLoader(ds, None, num_workers=2, persistent_workers=False)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3]

seed_globals(0)
loader = subject(records=list(records))
loader.dataset.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 106)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.dataset.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.dataset.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 1)
state_3 = loader_2.state_dict()
state_4 = copy.deepcopy(state_3)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.dataset.set_epoch(0)
loader_3.load_state_dict(state_4)
loader_3.dataset.set_epoch(0)
iterator = iter(loader_3)
got_2 = take(iterator, 106)
compare(expected, got + got_2)
