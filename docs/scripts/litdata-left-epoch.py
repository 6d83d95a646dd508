"""Any sequence of steps, saves and restarts yields the uninterrupted stream.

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


def subject(records):
    path, ld = chunks(records, 2), litdata()
    ds = ld.StreamingDataset(path, shuffle=False)
    return ld.StreamingDataLoader(ds, batch_size=1, num_workers=0)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def epochs(loader, iterator, epoch, *epoch_setters):
    yield from iterator
    last_with_data = epoch
    while (epoch := epoch + 1) <= last_with_data + 16:
        for each in epoch_setters:
            each.set_epoch(epoch)
        for element in loader:
            last_with_data = epoch
            yield element


def take(iterator, count):
    return [element.tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
loader.dataset.set_epoch(0)
iterator = iter(loader)
iterator = epochs(loader, iterator, 0, loader.dataset)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 1)
del iterator
loader.dataset.set_epoch(1)
iterator = iter(loader)
iterator = epochs(loader, iterator, 1, loader.dataset)
expected_2 = take(iterator, 4)
state_3 = copy.deepcopy(state_2)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.dataset.set_epoch(0)
loader_2.load_state_dict(state_3)
loader_2.dataset.set_epoch(0)
iterator = iter(loader_2)
iterator = epochs(loader_2, iterator, 0, loader_2.dataset)
got = take(iterator, 1)
del iterator
loader_2.dataset.set_epoch(1)
iterator = iter(loader_2)
iterator = epochs(loader_2, iterator, 1, loader_2.dataset)
got_2 = take(iterator, 4)
compare(expected + expected_2, got + got_2)
