"""One state can be loaded twice.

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


def parts(records, count):
    return [MapDataset.source(records[i::count]).to_iter_dataset(SERIAL) for i in range(count)]


def subject(records):
    return experimental.InterleaveIterDataset(parts(records, 3), cycle_length=2)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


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
got = take(iterator, 113)

seed_globals(2018)
loader_3 = subject(records=list(records))
iterator = iter(loader_3)
iterator.set_state(state_2)
got_2 = take(iterator, 113)
compare(expected, got)
compare(expected, got_2)
