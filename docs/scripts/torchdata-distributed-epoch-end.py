"""A state saved after StopIteration goes on with what the saved pipeline would yield next.

Exits with 1 while that does not hold.
"""

import collections.abc
import copy
import itertools
import numpy
import pprint
import random
import sys
import torch
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def subject(records):
    data = records
    sampler = StatefulDistributedSampler(data, 2, rank=0, shuffle=False)
    ds = StatefulDataLoader(data, batch_size=1, sampler=sampler)
    return ds


def take(iterator, count):
    return [plain(element) for element in itertools.islice(iterator, count)]


def plain(value):
    """A copy in Python's own types."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        array = value if hasattr(value, "tolist") else numpy.asarray(value)
        return str(value.dtype), str(value.shape), array.tolist()
    if isinstance(value, collections.abc.Mapping):
        return {key: plain(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value


def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\ngot      {got}")


def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)


records = [1]

seed_globals(0)
loader = subject(records=list(records))
loader.sampler.set_epoch(0)
iterator = iter(loader)
take(iterator, 102)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
loader.sampler.set_epoch(1)
iterator = iter(loader)
next_epoch = take(iterator, 102)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.sampler.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.sampler.set_epoch(0)
iterator = iter(loader_2)
take(iterator, 102)
state_3 = copy.deepcopy(state_2)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.sampler.set_epoch(1)
loader_3.load_state_dict(state_3)
loader_3.sampler.set_epoch(1)
iterator = iter(loader_3)
got_2 = take(iterator, 102)
compare(next_epoch, got_2)
