"""A state saved straight after a load, before or after iter(), is as good as the one loaded.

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
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader
from typing import Any


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def prepare(loader: Any, **settings: Any) -> Any:
    return prepare_data_loader(loader, use_stateful_dataloader=True, **settings)


def subject(records):
    ds = DataLoader(records, batch_size=1)
    ds = prepare(ds)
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


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
loader.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.set_epoch(0)
loader_2.load_state_dict(state_2)
state_3 = loader_2.state_dict()
state_4 = copy.deepcopy(state_3)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.set_epoch(0)
loader_3.load_state_dict(state_4)
loader_3.set_epoch(0)
iterator = iter(loader_3)
got = take(iterator, 104)
compare(expected, got)
