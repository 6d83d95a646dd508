"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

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


def halves(records, size, rank=0, world_size=1):
    return [chunks(records[: len(records) // 2], size), chunks(records[len(records) // 2 :], size)]


def subject(records):
    paths, ld = halves(records, 2), litdata()
    parts = [ld.StreamingDataset(each, shuffle=False) for each in paths]
    ds = ld.CombinedStreamingDataset(parts, seed=42)
    return ld.StreamingDataLoader(ds, batch_size=2, num_workers=2)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [element.tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]

seed_globals(0)
loader = subject(records=list(records))
loader.dataset.set_epoch(0)
iterator = iter(loader)
take(iterator, 2)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 108)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.dataset.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.dataset.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 111)
compare(expected, got)
