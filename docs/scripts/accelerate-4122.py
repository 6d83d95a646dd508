"""len(), asked after set_epoch, is the number of elements in that pass.

This script exits with 1 as long as that is not true.
"""

import itertools
import numpy
import random
import sys
import torch
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader


def subject(records):
    return prepare_data_loader(
        DataLoader(records, 2), num_processes=2, process_index=1,
        split_batches=True, even_batches=False,
    )


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [ids(element) for element in itertools.islice(iterator, count)]


def ids(value):
    if hasattr(value, "dtype"):
        value = (value if hasattr(value, "tolist") else value.numpy()).tolist()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in ids(part)]
    return [value] if type(value) is int else []


records = [0, 1, 2]

seed_globals(0)
loader = subject(records=list(records))
loader.set_epoch(0)
claimed = len(loader)
loader.set_epoch(0)
iterator = iter(loader)
epoch_0 = take(iterator, 1012)
loader.set_epoch(1)
claimed_2 = len(loader)
loader.set_epoch(1)
iterator = iter(loader)
epoch_1 = take(iterator, 1012)
loader.set_epoch(2)
claimed_3 = len(loader)
loader.set_epoch(2)
iterator = iter(loader)
epoch_2 = take(iterator, 1012)
if claimed != len(epoch_0):
    sys.exit(f"len() is {claimed}")
if claimed_2 != len(epoch_1):
    sys.exit(f"len() is {claimed_2}")
if claimed_3 != len(epoch_2):
    sys.exit(f"len() is {claimed_3}")
