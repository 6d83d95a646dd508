"""A state that has been through JSON must resume the same stream.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import json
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


def row(element, length):
    return {"x": np.full(length, first_id(element))}


def uneven_row(element):
    """Return a row of one to three tokens."""
    return row(element, 1 + first_id(element) % 3)


def subject(records):
    ds = MapDataset.source(records).map(uneven_row).to_iter_dataset(SERIAL)
    return experimental.ConcatThenSplitIterDataset(ds, length_struct=dict(x=2))


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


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
take(iterator, 0)
state = iterator.get_state()
state_2 = copy.deepcopy(state)
expected = take(iterator, 102)
state_3 = json.loads(json.dumps(state_2))

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
iterator.set_state(state_3)
got = take(iterator, 103)
compare(expected, got)
