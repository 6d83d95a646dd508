"""Every record reaches some rank.

Exits with 1 while that does not hold.
"""

import collections
import grain
import itertools
import numpy
import random
import sys


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


NO_THREADS = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)


def subject(records, rank, world_size):
    ds = grain.MapDataset.source(records)
    ds = grain.experimental.WindowShuffleMapDataset(ds, window_size=3, seed=0)
    ds = ds[rank::world_size].to_iter_dataset(NO_THREADS)
    return ds


def take(iterator, count):
    return [ids(element) for element in itertools.islice(iterator, count)]


def ids(value, path=()):
    if isinstance(value, dict):
        return ids(value.get(path[0]), path[1:]) if path else ids(list(value.values()), path)
    if isinstance(value, tuple) and path and path[0].isdigit():
        return ids(value[int(path[0])], path[1:])
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in ids(part, path)]
    return [value] if type(value) in (int,) and not path else []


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
    sys.exit(f"no rank read {[*lost]}")
