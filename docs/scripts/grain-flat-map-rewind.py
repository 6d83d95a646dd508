"""Loading into a pipeline that has gone on, however far, equals loading into a fresh one.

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


SERIAL = ReadOptions(num_threads=0, prefetch_buffer_size=0)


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


def subject(records):
    ds = MapDataset.source(records).to_iter_dataset(SERIAL)
    ds = experimental.FlatMapIterDataset(ds, Copies(fewest=1))
    return ds.batch(3, drop_remainder=False)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def skip(iterator, count):
    for _ in itertools.islice(iterator, count):
        pass


def take(iterator, count):
    return [as_lists(element) for element in itertools.islice(iterator, count)]


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(as_lists, value))
    return value.tolist() if hasattr(value, "tolist") else value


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

seed_globals(0)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
skip(iterator, 1)
iterator.set_state(state_2)
got = take(iterator, 101)
compare(expected, got)
