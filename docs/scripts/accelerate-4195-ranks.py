"""Every rank that is saved at one step and restored yields exactly the rest of its share.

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


def subject(records, rank, world_size):
    generator = torch.Generator().manual_seed(1)
    ds = DataLoader(records, 1, shuffle=True, generator=generator)
    return prepare_data_loader(ds, num_processes=world_size, process_index=rank, even_batches=False, use_stateful_dataloader=True)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [element.tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records), rank=0, world_size=2)
loader.set_epoch(0)
iterator = iter(loader)
take(iterator, 0)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 102)

seed_globals(1009)
loader_2 = subject(records=list(records), rank=0, world_size=2)
loader_2.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 103)
compare(expected, got)

seed_globals(0)
loader_3 = subject(records=list(records), rank=1, world_size=2)
loader_3.set_epoch(0)
iterator = iter(loader_3)
take(iterator, 0)
state_3 = loader_3.state_dict()
state_4 = copy.deepcopy(state_3)
expected_2 = take(iterator, 102)

seed_globals(1009)
loader_4 = subject(records=list(records), rank=1, world_size=2)
loader_4.set_epoch(0)
loader_4.load_state_dict(state_4)
loader_4.set_epoch(0)
iterator = iter(loader_4)
got_2 = take(iterator, 103)
compare(expected_2, got_2)
