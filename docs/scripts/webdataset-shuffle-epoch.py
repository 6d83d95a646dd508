"""A cut inside any epoch resumes that epoch, and the next one is whole and in order.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import os
import pathlib
import random
import sys
import tempfile
import torch
import webdataset
from torchdata.stateful_dataloader import StatefulDataLoader


TEMPORARY = tempfile.TemporaryDirectory()


def data_folder(write, *arguments):
    folder = pathlib.Path(TEMPORARY.name, f"data{hash(repr([write, arguments]))}")
    if not folder.exists():
        folder.mkdir()
        write(folder, *arguments)
    return folder


def write_tars(folder, records, count):
    for index in range(count):
        with webdataset.TarWriter(str(folder / f"{index:03}.tar")) as tar:
            for record in records[index::count]:
                tar.write({"__key__": str(record), "cls": record})


def tars(records, count, rank=0, world_size=1):
    """Return the tar files' paths, and set the variables from which WebDataset reads its rank."""
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(world_size))
    return sorted(map(str, data_folder(write_tars, records, count).iterdir()))


def subject(records):
    ds = webdataset.WebDataset(tars(records, 2), nodesplitter=webdataset.split_by_node, shardshuffle=10, detshuffle=True, seed=1)
    ds = ds.map(lambda sample: int(sample['cls']))
    return StatefulDataLoader(ds, batch_size=None)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def skip(iterator, count):
    for _ in itertools.islice(iterator, count):
        pass


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
skip(iterator, 1000000)
iterator = iter(loader)
skip(iterator, 1000000)
iterator = iter(loader)
skip(iterator, 1000000)
iterator = iter(loader)
skip(iterator, 1000000)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)
iterator = iter(loader)
next_epoch = take(iterator, 104)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 104)
iterator = iter(loader_2)
got_2 = take(iterator, 104)
compare(expected, got)
compare(next_epoch, got_2)
