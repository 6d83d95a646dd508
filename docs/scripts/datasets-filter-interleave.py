"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

Exits with 1 while that does not hold.
"""

import copy
import itertools
import numpy
import pprint
import random
import sys
import tempfile
import torch
from collections.abc import Iterator
from datasets import Dataset
from datasets import IterableDataset
from datasets import interleave_datasets
from typing import Any
from unittest.mock import patch


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def rows_of(shards: list[tuple[int, ...]]) -> Iterator[dict[str, int]]:
    return ({"id": record} for shard in shards for record in shard)


def from_generator(records: list[int], num_shards: int) -> Any:
    if len(records) < num_shards:
        raise ValueError("a shard would be empty")
    shards = [tuple(records[index::num_shards]) for index in range(num_shards)]
    return uncached(IterableDataset.from_generator, rows_of, gen_kwargs={"shards": shards})


def uncached(reader: Any, *arguments: Any, **settings: Any) -> Any:
    """Even a streaming builder leaves a lock file in the cache, so it gets a cache of its own."""
    with tempfile.TemporaryDirectory() as cache, patch("datasets.config.HF_DATASETS_CACHE", cache):
        return reader(*arguments, **settings)


def subject(records):
    ds = Dataset.from_dict(dict(id=records)).to_iterable_dataset()
    ds = ds.with_format('arrow').filter(lambda t: t['id'][0].as_py() % 3 != 2).with_format()
    ds = interleave_datasets([ds, from_generator(records, 1)], stopping_strategy='first_exhausted')
    return ds


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\ngot      {got}")


def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)


records = [1]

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
