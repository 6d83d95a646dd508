"""Loading into a pipeline that has gone on, however far, equals loading into a fresh one.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import pathlib
import random
import streaming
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


def write_shards(folder, records):
    size = max(len(records) * 4, 200)  # This many bytes gives a few shards for any dataset.
    with streaming.MDSWriter(out=str(folder), columns={"id": "int"}, size_limit=size) as writer:
        for record in records:
            writer.write({"id": record})


def shards_of(records):
    return str(data_folder(write_shards, records))


def subject(records):
    ds = streaming.StreamingDataset(local=shards_of(records), batch_size=1)
    return streaming.StreamingDataLoader(ds, batch_size=1)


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


def skip(iterator, count):
    for _ in itertools.islice(iterator, count):
        pass


def take(iterator, count):
    return [as_lists(element) for element in itertools.islice(iterator, count)]


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(as_lists, value))
    return value.tolist() if hasattr(value, "tolist") else value


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(0)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
iterator = epochs(loader_2, iterator, 0)
skip(iterator, 1)
del iterator
loader_2.load_state_dict(state_2)
iterator = iter(loader_2)
got = take(iterator, 104)
compare(expected, got)
