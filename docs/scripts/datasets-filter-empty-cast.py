"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import pprint
import random
import sys
import torch
from datasets import Dataset, Features, Value


def subject(records):
    ds = Dataset.from_dict(dict(id=records)).to_iterable_dataset()
    ds = ds.with_format('arrow').filter(lambda t: t['id'][0].as_py() % 3 != 2).with_format()
    ds = ds.cast(Features(dict(id=Value('int32'))))
    return ds.batch(2)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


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
loader.set_epoch(0)
iterator = iter(loader)
take(iterator, 0)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 100)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 100)
compare(expected, got)
