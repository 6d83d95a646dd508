"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

Exits with 1 while that does not hold.
"""

import copy
import itertools
import numpy
import pprint
import random
import sys
from grain import experimental
from grain.python import MapDataset
from grain.python import ReadOptions
from typing import Any


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


SERIAL = ReadOptions(num_threads=0, prefetch_buffer_size=0)


def parts(records: list[int], count: int) -> list[Any]:
    return [MapDataset.source(records[i::count]).to_iter_dataset(SERIAL) for i in range(count)]


def subject(records):
    ds = experimental.InterleaveIterDataset(parts(records, 1), cycle_length=1)
    ds = experimental.RepeatIterDataset(ds, 2)
    return ds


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
take(iterator, 3)
state = iterator.get_state()
state_2 = copy.deepcopy(state)
expected = take(iterator, 105)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
iterator.set_state(state_2)
got = take(iterator, 106)
compare(expected, got)
