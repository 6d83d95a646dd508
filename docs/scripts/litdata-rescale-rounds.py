"""After a save and a change of world size, that epoch and the next have every record once.

This script exits with 1 as long as that is not true.
"""

import collections
import contextlib
import copy
import itertools
import numpy
import os
import pathlib
import random
import sys
import tempfile
import torch


TEMPORARY = tempfile.TemporaryDirectory()


def data_folder(write, *arguments):
    folder = pathlib.Path(TEMPORARY.name, f"data{hash(repr([write, arguments]))}")
    if not folder.exists():
        folder.mkdir()
        write(folder, *arguments)
    return folder


def litdata(rank=0, world_size=1):
    """Import litdata for one rank, with its online check for updates turned off."""
    os.environ.update(WORLD_SIZE=str(world_size), GLOBAL_RANK=str(rank))
    os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
    import litdata

    with contextlib.suppress(ModuleNotFoundError):  # The oldest releases have no such check.
        import litdata.helpers

        litdata.helpers._get_newer_version = lambda _: None  # Old releases ignore the variable.
    return litdata


def write_chunks(folder, records, size):
    cache = litdata().streaming.Cache(str(folder), chunk_size=size)
    for index, record in enumerate(records):
        cache[index] = record
    cache.done()
    cache.merge()


def chunks(records, size):
    # A long stream gets larger chunks, since each chunk is a file.
    return str(data_folder(write_chunks, records, size * (1 + len(records) // 200)))


def subject(records, rank, world_size):
    path, ld = chunks(records, 2), litdata(rank, world_size)
    ds = ld.StreamingDataset(path, shuffle=False, drop_last=False)
    return ld.StreamingDataLoader(ds, batch_size=1, num_workers=0)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [ids(element) for element in itertools.islice(iterator, count)]


def ids(value):
    if hasattr(value, "dtype"):
        value = (value if hasattr(value, "tolist") else value.numpy()).tolist()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in ids(part)]
    return [value] if type(value) is int else []


records = [0, 1, 2, 3, 4, 5, 6, 7]

seed_globals(0)
loader_rank_0 = subject(records=list(records), rank=0, world_size=2)
loader_rank_0.dataset.set_epoch(0)
iterator = iter(loader_rank_0)
job_1_rank_0 = take(iterator, 1)
state_rank_0 = loader_rank_0.state_dict()
state_rank_0_2 = copy.deepcopy(state_rank_0)
take(iterator, 1)

seed_globals(0)
loader_rank_1 = subject(records=list(records), rank=1, world_size=2)
loader_rank_1.dataset.set_epoch(0)
iterator = iter(loader_rank_1)
job_1_rank_1 = take(iterator, 1)
state_rank_1 = loader_rank_1.state_dict()
copy.deepcopy(state_rank_1)
take(iterator, 1)
checkpoint = state_rank_0_2
state_rank_0_3 = copy.deepcopy(checkpoint)

seed_globals(2018)
loader_rank_0_2 = subject(records=list(records), rank=0, world_size=4)
loader_rank_0_2.dataset.set_epoch(0)
loader_rank_0_2.load_state_dict(state_rank_0_3)
loader_rank_0_2.dataset.set_epoch(0)
iterator = iter(loader_rank_0_2)
job_2_rank_0 = take(iterator, 1032)
loader_rank_0_2.dataset.set_epoch(1)
iterator = iter(loader_rank_0_2)
next_epoch_rank_0 = take(iterator, 1032)
state_rank_1_3 = copy.deepcopy(checkpoint)

seed_globals(2018)
loader_rank_1_2 = subject(records=list(records), rank=1, world_size=4)
loader_rank_1_2.dataset.set_epoch(0)
loader_rank_1_2.load_state_dict(state_rank_1_3)
loader_rank_1_2.dataset.set_epoch(0)
iterator = iter(loader_rank_1_2)
job_2_rank_1 = take(iterator, 1032)
loader_rank_1_2.dataset.set_epoch(1)
iterator = iter(loader_rank_1_2)
next_epoch_rank_1 = take(iterator, 1032)
state_rank_2 = copy.deepcopy(checkpoint)

seed_globals(2018)
loader_rank_2 = subject(records=list(records), rank=2, world_size=4)
loader_rank_2.dataset.set_epoch(0)
loader_rank_2.load_state_dict(state_rank_2)
loader_rank_2.dataset.set_epoch(0)
iterator = iter(loader_rank_2)
job_2_rank_2 = take(iterator, 1032)
loader_rank_2.dataset.set_epoch(1)
iterator = iter(loader_rank_2)
next_epoch_rank_2 = take(iterator, 1032)
state_rank_3 = copy.deepcopy(checkpoint)

seed_globals(2018)
loader_rank_3 = subject(records=list(records), rank=3, world_size=4)
loader_rank_3.dataset.set_epoch(0)
loader_rank_3.load_state_dict(state_rank_3)
loader_rank_3.dataset.set_epoch(0)
iterator = iter(loader_rank_3)
job_2_rank_3 = take(iterator, 1032)
loader_rank_3.dataset.set_epoch(1)
iterator = iter(loader_rank_3)
next_epoch_rank_3 = take(iterator, 1032)
wanted = collections.Counter(records)
seen = collections.Counter(itertools.chain(*job_1_rank_0 + job_1_rank_1 + job_2_rank_0 + job_2_rank_1 + job_2_rank_2 + job_2_rank_3))
if (lost := wanted - seen).total() > 0:
    sys.exit(f"lost {[*lost]}")
if len((again := [n for n in (seen - wanted).elements() if n in wanted])) > 0:
    sys.exit(f"repeated {again}")
wanted = collections.Counter(records)
seen = collections.Counter(itertools.chain(*next_epoch_rank_0 + next_epoch_rank_1 + next_epoch_rank_2 + next_epoch_rank_3))
if (lost := wanted - seen).total() > 0:
    sys.exit(f"lost {[*lost]}")
if len((again := [n for n in (seen - wanted).elements() if n in wanted])) > 0:
    sys.exit(f"repeated {again}")
