"""One state can be loaded twice.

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


def subject(records):
    config = energon.WorkerConfig(rank=0, world_size=1, num_workers=0)
    ds = energon.get_train_dataset(
        rows(records, config), worker_config=config, task_encoder=Records(), repeat=False,
        batch_size=1, shuffle_buffer_size=None,
        max_samples_per_sequence=None,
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


records = [1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = loader.save_state_rank()
state_2 = copy.deepcopy(state)
expected = take(iterator, 103)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.restore_state_rank(state_2)
iterator = iter(loader_2)
got = take(iterator, 104)

seed_globals(2018)
loader_3 = subject(records=list(records))
loader_3.restore_state_rank(state_2)
iterator = iter(loader_3)
got_2 = take(iterator, 104)
compare(expected, got)
compare(expected, got_2)
