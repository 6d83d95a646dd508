"""A state saved after StopIteration goes on with what the saved pipeline would yield next.

Exits with 1 while that does not hold.
"""

import copy
import itertools
import numpy
import pprint
import random
import sys
import torch
from collections.abc import Iterator
from torch.utils.data import Sampler
from torchdata import nodes
from typing import Any


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


class Rotating(Sampler):
    """Without a state: the order follows from the epoch that it is told."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        return iter([(index + self.epoch) % self.size for index in range(self.size)])


def mix(first: Any, second: Any, stop: str) -> Any:
    sources, weights = {"a": first, "b": second}, {"a": 0.6, "b": 0.4}
    return nodes.MultiNodeWeightedSampler(sources, weights, stop, rank=0, world_size=1, seed=0)


def subject(records):
    ds = nodes.MapStyleWrapper(records, Rotating(len(records)))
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


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 106)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
iterator = iter(loader)
next_epoch = take(iterator, 106)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 106)
compare(next_epoch, got)
