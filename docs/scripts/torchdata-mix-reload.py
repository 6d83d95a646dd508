"""One state can be loaded twice.

Exits with 1 while that does not hold.
"""

import copy
import itertools
import numpy
import pprint
import random
import sys
import torch
from torchdata import nodes
from typing import Any


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def mix(first: Any, second: Any, stop: str) -> Any:
    sources, weights = {"a": first, "b": second}, {"a": 0.6, "b": 0.4}
    return nodes.MultiNodeWeightedSampler(sources, weights, stop, rank=0, world_size=1, seed=0)


def subject(records):
    ds = nodes.IterableWrapper(records)
    ds = mix(ds, nodes.IterableWrapper(records[::-2]), 'ALL_DATASETS_EXHAUSTED')
    ds = nodes.Loader(ds)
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
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
take(iterator, 104)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.load_state_dict(state_2)
iterator = iter(loader_3)
got_2 = take(iterator, 104)
compare(expected, got_2)
