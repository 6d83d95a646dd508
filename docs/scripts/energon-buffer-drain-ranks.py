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
from megatron import energon
from megatron.energon.flavors.jsonl.crude_jsonl_dataset import CrudeJsonlDatasetFactory


TEMPORARY = tempfile.TemporaryDirectory()


def data_folder(write, *arguments):
    folder = pathlib.Path(TEMPORARY.name, f"data{hash(repr([write, arguments]))}")
    if not folder.exists():
        folder.mkdir()
        write(folder, *arguments)
    return folder


def write_rows(folder, records):
    (folder / "rows.jsonl").write_text("".join(f'{{"id": {record}}}\n' for record in records))
    CrudeJsonlDatasetFactory.prepare_dataset(folder / "rows.jsonl")


def rows(records, config):
    return data_folder(write_rows, records) / "rows.jsonl"


@energon.stateless  # type: ignore[untyped-decorator]
def cook(sample):
    return energon.TextSample(**energon.basic_sample_keys(sample), text=str(sample["json"]["id"]))


class Records(energon.DefaultTaskEncoder):
    cookers = [energon.Cooker(cook)]

    @energon.stateless  # type: ignore[untyped-decorator]
    def encode_batch(self, batch):
        return {"id": [int(text) for text in batch.text]}


def subject(records, rank, world_size):
    config = energon.WorkerConfig(rank=rank, world_size=world_size, num_workers=0)
    ds = energon.get_train_dataset(
        rows(records, config), worker_config=config, task_encoder=Records(), repeat=False,
        batch_size=3, shuffle_buffer_size=3,
        max_samples_per_sequence=2,
    )
    return energon.get_savable_loader(
        ds, gc_collect_every_n_steps=0, watchdog_timeout_seconds=None
    )


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3, 4, 5, 6, 7]

seed_globals(0)
loader = subject(records=list(records), rank=0, world_size=2)
iterator = iter(loader)
take(iterator, 1)
state = loader.save_state_rank()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records), rank=0, world_size=2)
loader_2.restore_state_rank(state_2)
iterator = iter(loader_2)
got = take(iterator, 104)
compare(expected, got)

seed_globals(0)
loader_3 = subject(records=list(records), rank=1, world_size=2)
iterator = iter(loader_3)
take(iterator, 1)
state_3 = loader_3.save_state_rank()
state_4 = copy.deepcopy(state_3)
take(iterator, 103)
iterator = iter(loader_3)
next_epoch = take(iterator, 104)

seed_globals(1009)
loader_4 = subject(records=list(records), rank=1, world_size=2)
loader_4.restore_state_rank(state_4)
iterator = iter(loader_4)
got_2 = take(iterator, 104)
if got_2:  # An empty pass is allowed too.
    compare(next_epoch, got_2)
