"""A state saved straight after a load, before or after iter(), is as good as the one loaded.

This script exits with 1 as long as that is not true.
"""

import copy
import grain.python as grain
import itertools
import numpy
import numpy as np
import random
import sys
from grain import experimental
from grain.python import MapDataset, ReadOptions


def first_id(element):
    """Return the first record in an element of any structure."""
    if isinstance(element, dict):
        return first_id(element["x"])
    if isinstance(element, tuple | list):
        return first_id(element[0])
    return int(np.ravel(element)[0])


class Copies(grain.experimental.FlatMapTransform):
    """A flat map that yields between `fewest` and three copies of each element."""

    max_fan_out = 3

    def __init__(self, fewest):
        self.fewest = fewest

    def flat_map(self, element):
        count = self.fewest + first_id(element) % (4 - self.fewest)
        return [(element, float(copy)) for copy in range(count)]


SERIAL = ReadOptions(num_threads=0, prefetch_buffer_size=0)


def parts(records, count):
    return [MapDataset.source(records[i::count]).to_iter_dataset(SERIAL) for i in range(count)]


def subject(records):
    ds = experimental.InterleaveIterDataset(parts(records, 2), cycle_length=1)
    return experimental.FlatMapIterDataset(ds, Copies(fewest=1))


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 5)
state = iterator.get_state()
state_2 = copy.deepcopy(state)
expected = take(iterator, 107)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
iterator.set_state(state_2)
state_3 = iterator.get_state()
state_4 = copy.deepcopy(state_3)

seed_globals(2018)
loader_3 = subject(records=list(records))
iterator = iter(loader_3)
iterator.set_state(state_4)
got = take(iterator, 108)
compare(expected, got)
