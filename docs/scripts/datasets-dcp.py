"""The state resumes after the save and load of torch.distributed.checkpoint.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import tempfile
import torch
import warnings
from datasets import Dataset


def through_dcp(state, fresh_state):
    """Save `state` with DCP and load it into `fresh_state`, as for any `Stateful` object."""
    import torch.distributed.checkpoint as dcp

    filled = {"dataloader": fresh_state}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        writer = dcp.FileSystemWriter(folder, sync_files=False)
        dcp.save({"dataloader": state}, storage_writer=writer, no_dist=True)
        dcp.load(filled, storage_reader=dcp.FileSystemReader(folder), no_dist=True)
    return filled["dataloader"]


def subject(records):
    return Dataset.from_dict(dict(id=records)).to_iterable_dataset()


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [0, 1]

seed_globals(0)
loader = subject(records=list(records))
loader.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
state_3 = loader_2.state_dict()
state_4 = through_dcp(state_2, state_3)
loader_2.set_epoch(0)
loader_2.load_state_dict(state_4)
loader_2.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 104)
compare(expected, got)
