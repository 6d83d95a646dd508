"""Every rank that is saved at one step and restored yields exactly the rest of its share.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import pathlib
import random
import sys
import tempfile
import torch
import warnings
from lhotse import CutSet, MonoCut
from lhotse.dataset import sampling


TEMPORARY = tempfile.TemporaryDirectory()


def data_folder(write, *arguments):
    folder = pathlib.Path(TEMPORARY.name, f"data{hash(repr([write, arguments]))}")
    if not folder.exists():
        folder.mkdir()
        write(folder, *arguments)
    return folder


def write_manifest(folder, records):
    cuts = (MonoCut(str(record), 0, 1.0 + record % 3, channel=0) for record in records)
    CutSet.from_cuts(cuts).to_file(folder / "cuts.jsonl")


def manifest(records, lazy):
    cuts = CutSet.from_jsonl_lazy(data_folder(write_manifest, records) / "cuts.jsonl")
    return cuts if lazy else cuts.to_eager()


class Batches:
    """A sampler whose batches are lists of ids. A padding cut has the id of its original."""

    def __init__(self, sampler):
        warnings.simplefilter("ignore")
        self.sampler = sampler

    def __iter__(self):
        return ([int(cut.id.partition("_")[0]) for cut in batch] for batch in self.sampler)

    def state_dict(self):
        return self.sampler.state_dict()

    def load_state_dict(self, state):
        self.sampler.load_state_dict(state)


def subject(records, rank, world_size):
    return Batches(sampling.SimpleCutSampler(manifest(records, False), max_cuts=1, shuffle=False, rank=rank, world_size=world_size))


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [0, 1, 2, 3]

seed_globals(0)
loader = subject(records=list(records), rank=0, world_size=2)
loader.sampler.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records), rank=0, world_size=2)
loader_2.sampler.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.sampler.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 104)
compare(expected, got)

seed_globals(0)
loader_3 = subject(records=list(records), rank=1, world_size=2)
loader_3.sampler.set_epoch(0)
iterator = iter(loader_3)
take(iterator, 1)
state_3 = loader_3.state_dict()
state_4 = copy.deepcopy(state_3)
expected_2 = take(iterator, 103)

seed_globals(1009)
loader_4 = subject(records=list(records), rank=1, world_size=2)
loader_4.sampler.set_epoch(0)
loader_4.load_state_dict(state_4)
loader_4.sampler.set_epoch(0)
iterator = iter(loader_4)
got_2 = take(iterator, 104)
compare(expected_2, got_2)
