"""The state resumes after the save and load of torch.distributed.checkpoint.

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


def through_dcp(state, fresh_state):
    """Save `state` with DCP and load it into `fresh_state`, as for any `Stateful` object."""
    import torch.distributed.checkpoint as dcp

    filled = {"dataloader": fresh_state}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        writer = dcp.FileSystemWriter(folder, sync_files=False)
        dcp.save({"dataloader": state}, storage_writer=writer, no_dist=True)
        dcp.load(filled, storage_reader=dcp.FileSystemReader(folder), no_dist=True)
    return filled["dataloader"]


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


def subject(records):
    return Batches(sampling.SimpleCutSampler(manifest(records, False), max_cuts=1, shuffle=False))


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
loader.sampler.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
state_3 = loader_2.state_dict()
state_4 = through_dcp(state_2, state_3)
loader_2.sampler.set_epoch(0)
loader_2.load_state_dict(state_4)
loader_2.sampler.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 104)
compare(expected, got)
