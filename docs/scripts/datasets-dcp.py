"""The state resumes after the save and load of torch.distributed.checkpoint.

Exits with 1 while that does not hold.
"""

import copy
import itertools
import numpy
import pprint
import random
import sys
import tempfile
import torch
import warnings
from datasets import Dataset
from typing import Any


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def through_dcp(state: Any, fresh_state: Any) -> Any:
    """A load fills in the state of the new pipeline, as for any `Stateful` object."""
    import torch.distributed.checkpoint as dcp

    filled = {"dataloader": fresh_state}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        writer = dcp.FileSystemWriter(folder, sync_files=False)
        dcp.save({"dataloader": state}, storage_writer=writer, no_dist=True)
        dcp.load(filled, storage_reader=dcp.FileSystemReader(folder), no_dist=True)
    return filled["dataloader"]


def subject(records):
    ds = Dataset.from_dict(dict(id=records)).to_iterable_dataset()
    return ds


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\ngot      {got}")


def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)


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
