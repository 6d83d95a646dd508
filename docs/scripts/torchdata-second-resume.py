"""Restore, take one element or more, save and restore again: nothing is lost or repeated.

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
from collections.abc import Iterator
from torch.utils.data import IterableDataset
from torch.utils.data import get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def share_of_worker(records: list[int]) -> list[int]:
    worker = get_worker_info()
    return records[worker.id :: worker.num_workers] if worker else records


class Stream(IterableDataset):
    """Without a state, so a loader has to fast-forward it."""

    def __init__(self, records: list[int]) -> None:
        self.records = records

    def __iter__(self) -> Iterator[int]:
        return iter(share_of_worker(self.records))


def subject(records):
    data = Stream(records)
    ds = StatefulDataLoader(data, batch_size=1)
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


records = [0, 1, 2, 3, 4]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 110)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 1)
state_3 = loader_2.state_dict()
state_4 = copy.deepcopy(state_3)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.load_state_dict(state_4)
iterator = iter(loader_3)
got_2 = take(iterator, 112)
compare(expected, got + got_2)
