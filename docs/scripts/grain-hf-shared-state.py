"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import torch
from datasets import Dataset
from grain import IterDataset, experimental


def subject(records):
    rows = Dataset.from_dict(dict(id=records)).to_iterable_dataset(num_shards=1)
    ds = experimental.HFIterDataset(rows).map(lambda r: r['id'])
    return IterDataset.mix([ds, ds], weights=[1, 1])


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return list(itertools.islice(iterator, count))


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
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
iterator.set_state(state_2)
got = take(iterator, 104)
compare(expected, got)
