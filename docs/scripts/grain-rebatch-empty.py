"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
from grain import experimental
from grain.python import MapDataset, ReadOptions


SERIAL = ReadOptions(num_threads=0, prefetch_buffer_size=0)


def subject(records):
    ds = MapDataset.source(records).to_iter_dataset(SERIAL)
    ds = ds.batch(2, drop_remainder=False)
    return experimental.RebatchIterDataset(ds, 1, drop_remainder=False)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def take(iterator, count):
    return [element.tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = iterator.get_state()
state_2 = copy.deepcopy(state)
expected = take(iterator, 101)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
iterator.set_state(state_2)
got = take(iterator, 101)
compare(expected, got)
