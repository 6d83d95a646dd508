"""Loading into a pipeline that has gone on, however far, equals loading into a fresh one.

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
    ds = experimental.InterleaveIterDataset(parts(records, 3), cycle_length=1)
    return experimental.RepeatIterDataset(ds, 2)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def skip(iterator, count):
    for _ in itertools.islice(iterator, count):
        pass


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 0)
state = iterator.get_state()
state_2 = copy.deepcopy(state)
expected = take(iterator, 104)

seed_globals(0)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
skip(iterator, 3)
iterator.set_state(state_2)
got = take(iterator, 106)
compare(expected, got)
