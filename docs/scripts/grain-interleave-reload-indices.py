"""One state can be loaded twice.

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
    ds = experimental.InterleaveIterDataset(parts(records, 3), cycle_length=2)
    return ds


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\ngot      {got}")


def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)


records = [1, 2, 3, 4, 5]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = iterator.get_state()
state_2 = copy.deepcopy(state)
expected = take(iterator, 109)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
iterator.set_state(state_2)
take(iterator, 113)

seed_globals(2018)
loader_3 = subject(records=list(records))
iterator = iter(loader_3)
iterator.set_state(state_2)
got_2 = take(iterator, 113)
compare(expected, got_2)
