"""Every record reaches some rank.

This script exits with 1 as long as that is not true.
"""

import collections
import grain
import itertools
import numpy
import random
import sys


NO_THREADS = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)


def subject(records, rank, world_size):
    ds = grain.MapDataset.source(records)
    ds = grain.experimental.WindowShuffleMapDataset(ds, window_size=3, seed=0)
    return ds[rank::world_size].to_iter_dataset(NO_THREADS)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def take(iterator, count):
    return [ids(element) for element in itertools.islice(iterator, count)]


def ids(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in ids(part)]
    return [value] if type(value) is int else []


records = [1, 2, 3, 4]

seed_globals(0)
loader = subject(records=list(records), rank=0, world_size=2)
iterator = iter(loader)
rank_0 = take(iterator, 1016)

seed_globals(0)
loader_2 = subject(records=list(records), rank=1, world_size=2)
iterator = iter(loader_2)
rank_1 = take(iterator, 1016)
wanted = collections.Counter(records)
seen = collections.Counter(itertools.chain(*rank_0 + rank_1))
if (lost := wanted - seen).total() > 0:
    sys.exit(f"lost {[*lost]}")
if len(extra := {*seen} - {*wanted, *[]}) > 1:
    sys.exit(f"ids that are not records: {extra}")
