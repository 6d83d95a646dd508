"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import tempfile
import torch
from datasets import IterableDataset
from unittest.mock import patch


def rows_of(shards):
    return ({"id": record} for shard in shards for record in shard)


def from_generator(records, num_shards):
    shards = [tuple(records[index::num_shards]) for index in range(num_shards)]
    return uncached(IterableDataset.from_generator, rows_of, gen_kwargs={"shards": shards})


def uncached(reader, *arguments, **settings):
    """Call a reader with a temporary cache, since even a streaming one leaves a lock file."""
    with tempfile.TemporaryDirectory() as cache, patch("datasets.config.HF_DATASETS_CACHE", cache):
        return reader(*arguments, **settings)


def subject(records):
    ds = from_generator(records, num_shards=1)
    return ds.shuffle(seed=0, buffer_size=2)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3]

seed_globals(0)
loader = subject(records=list(records))
loader.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 105)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 107)
compare(expected, got)
