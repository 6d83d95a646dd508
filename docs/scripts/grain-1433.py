"""A state that has been through JSON must resume the same stream.

Exits with 1 while that does not hold.
"""

import collections.abc
import copy
import itertools
import json
import numpy
import numpy as np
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


def first_id(element: Any) -> int:
    """The first record in an element of any structure."""
    if isinstance(element, dict):
        return first_id(element["x"])
    if isinstance(element, tuple | list):
        return first_id(element[0])
    return int(np.ravel(element)[0])


def row(element: Any, length: int) -> dict[str, Any]:
    return {"x": np.full(length, first_id(element))}


def uneven_row(element: Any) -> dict[str, Any]:
    """From one to three tokens."""
    return row(element, 1 + first_id(element) % 3)


def subject(records):
    ds = MapDataset.source(records).map(uneven_row).to_iter_dataset(SERIAL)
    ds = experimental.ConcatThenSplitIterDataset(ds, length_struct=dict(x=2))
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


records = [1]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 0)
state = iterator.get_state()
state_2 = copy.deepcopy(state)
expected = take(iterator, 102)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
state_3 = json.loads(json.dumps(state_2))
iterator.set_state(state_3)
first = take(iterator, 1)
got = take(iterator, 102)
compare(expected, first + got)
