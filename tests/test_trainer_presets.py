"""Each trainer preset treats a loader as the real trainer does."""

import copy
import inspect
import json
import os
import subprocess
import sys

import pytest

from feedcheck.toolkit import Pipeline, Recorder
from feedcheck.toolkit.checkpoint_stores import one_value_per_key, through_grain
from feedcheck.toolkit.trainers import TRAINERS


def spying_loader(calls):
    """Return a real loader whose parts append their names to `calls` in `set_epoch`."""
    import torch.utils.data as data
    from torchdata.stateful_dataloader import StatefulDataLoader

    class Dataset(data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return index

        def set_epoch(self, epoch):
            calls.append("dataset")

    class Sampler(data.SequentialSampler):
        def set_epoch(self, epoch):
            calls.append("sampler")

    class BatchSampler(data.BatchSampler):
        def set_epoch(self, epoch):
            calls.append("batch_sampler")

    dataset = Dataset()
    return StatefulDataLoader(dataset, batch_sampler=BatchSampler(Sampler(dataset), 2, False))


def opened_by_preset(name, loader):
    recorder = Recorder()
    pipeline = Pipeline(recorder, recorder.note("", "build", name="loader"), loader, repr)
    pipeline.trainer = TRAINERS[name]
    pipeline.open()


def lightning_model():
    import pytorch_lightning as pl
    import torch

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def training_step(self, batch, index):
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return Model()


def fit(loader, folder, **arguments):
    import pytorch_lightning as pl
    from lightning_fabric.plugins.environments import LightningEnvironment

    trainer = pl.Trainer(
        accelerator="cpu",
        devices=1,
        plugins=[LightningEnvironment()],
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[
            pl.callbacks.ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
        ],
    )
    trainer.fit(lightning_model(), loader, **arguments)


@pytest.mark.needs("pytorch_lightning", "torchdata")
@pytest.mark.filterwarnings("ignore")
def test_lightning_sets_the_epoch_only_on_samplers_and_after_the_load(tmp_path):
    def loader_for(calls):
        loader = spying_loader(calls)
        loader.set_epoch = lambda epoch: calls.append("loader")
        loader.load_state_dict = lambda state: calls.append("load")
        return loader

    real, preset = [], []
    fit(loader_for([]), tmp_path)
    fit(loader_for(real), tmp_path / "again", ckpt_path=tmp_path / "step=1.ckpt")
    opened_by_preset("lightning", loader_for(preset))
    assert set(real) - {"load"} == set(preset) == {"sampler"}
    assert TRAINERS["lightning"].loads_before_set_epoch == (real[0] == "load")


@pytest.mark.needs("accelerate", "torchdata")
def test_accelerate_asks_a_new_loader_for_its_state_and_sets_the_epoch_on_its_parts(monkeypatch):
    from accelerate.data_loader import prepare_data_loader
    from torchdata.stateful_dataloader import StatefulDataLoader

    real, preset, state_dict = [], [], StatefulDataLoader.state_dict

    def asked(loader):
        real.append("state")
        return state_dict(loader)

    monkeypatch.setattr(StatefulDataLoader, "state_dict", asked)
    prepared = prepare_data_loader(
        spying_loader(real), num_processes=1, process_index=0, use_stateful_dataloader=True
    )
    assert TRAINERS["accelerate"].asks_state_before_load == (real == ["state"])
    prepared.set_epoch(1)
    opened_by_preset("accelerate", spying_loader(preset))
    assert set(real) - {"state"} == set(preset) == {"dataset", "sampler", "batch_sampler"}


def grain_loader(records):
    import grain

    sampler = grain.samplers.IndexSampler(len(records), grain.sharding.NoSharding(), num_epochs=1)
    return grain.DataLoader(data_source=records, sampler=sampler, worker_count=0)


def grain_dataset(records):
    import grain

    return grain.MapDataset.source(records).to_iter_dataset().batch(2)


@pytest.mark.needs("grain")
@pytest.mark.parametrize("make", [grain_loader, grain_dataset])
def test_grains_handler_hands_back_the_state_that_the_preset_does(tmp_path, make):
    from grain.checkpoint import CheckpointHandler

    saved, fresh, loaded = iter(make([*range(6)])), iter(make([*range(6)])), []
    next(saved)
    fresh.set_state = loaded.append
    CheckpointHandler().save(tmp_path, saved)
    CheckpointHandler().restore(tmp_path, fresh)
    assert loaded == [through_grain(saved.get_state())]


@pytest.mark.needs("grain")
def test_grains_own_loader_passes_under_its_preset(judge):
    asked = {"laws": ["resume.json"], "options": {"trainer": "grain"}, "profile": "required"}
    (result,) = judge("resume", f"{__file__}:grain_loader", **asked).values()
    assert result.status == "pass", result.reason


def test_one_value_is_kept_for_each_key_that_ranks_share():
    states = [{"at": r, f"rank_{r}": r, "files": [{"at": r}], "ids": [r]} for r in range(2)]
    before = copy.deepcopy(states)
    kept = one_value_per_key(states[1], states)
    assert kept == {"at": 0, "rank_1": 1, "files": [{"at": 0}], "ids": [0]}
    assert states == before


TWO_RANKS = """
import json, multiprocessing, os, sys, warnings
from pathlib import Path
from feedcheck.core.child_main import raise_loopback
import accelerate, pytorch_lightning as pl, torch, torch.distributed.checkpoint as dcp
from lightning_fabric.plugins.environments import LightningEnvironment
from torchdata.stateful_dataloader import StatefulDataLoader

class Marked(torch.utils.data.IterableDataset):
    def __init__(self, rank):
        self.rank, self.loaded = rank, []

    def __iter__(self):
        return iter(range(4))

    def state_dict(self):
        return {"shared": self.rank}

    def load_state_dict(self, state):
        self.loaded.append(state["shared"])

def under_lightning(rank):
    for steps, checkpoint in ((1, None), (2, "lightning.ckpt")):
        trainer = pl.Trainer(
            accelerator="cpu", devices=2, strategy="ddp", plugins=[LightningEnvironment()],
            max_steps=steps, logger=False, enable_checkpointing=False, enable_progress_bar=False,
        )
        trainer.fit(lightning_model(), loader := Marked(rank), ckpt_path=checkpoint)
        trainer.save_checkpoint("lightning.ckpt")
    return loader.loaded[0]

def under_accelerate(rank):
    settings = accelerate.DataLoaderConfiguration(
        use_stateful_dataloader=True, dispatch_batches=False
    )
    accelerator, loaded = accelerate.Accelerator(cpu=True, dataloader_config=settings), []
    loader = accelerator.prepare(StatefulDataLoader(range(8)))
    loader.dl_state_dict, loader.load_state_dict = {"shared": rank}, loaded.append
    for turn in range(2):  # so that two writes of the one file cannot interleave
        if turn == rank:
            accelerator.save_state("accelerate")
        accelerator.wait_for_everyone()
    accelerator.load_state("accelerate")
    return loaded[0]["shared"]

def under_dcp(rank):
    dcp.save({"dataloader": {"shared": rank, f"own_{rank}": rank}}, checkpoint_id="dcp")
    fresh = {"dataloader": {"shared": -1, f"own_{rank}": -1}}
    dcp.load(fresh, checkpoint_id="dcp")
    return fresh["dataloader"]

def main(rank):
    warnings.simplefilter("ignore")
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500", GLOO_SOCKET_IFNAME="lo")
    store = f"file://{os.getcwd()}/store"
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    loaded = [each(rank) for each in (under_lightning, under_accelerate, under_dcp)]
    Path(f"{rank}.json").write_text(json.dumps(loaded))

raise_loopback()
ranks = [multiprocessing.get_context("fork").Process(target=main, args=(r,)) for r in range(2)]
for each in ranks:
    each.start()
for each in ranks:
    each.join(120)
    each.kill()
"""


@pytest.mark.slow
@pytest.mark.needs("pytorch_lightning", "accelerate", "torchdata")
def test_on_two_ranks_each_trainer_keeps_what_its_preset_says(tmp_path, own_network):
    (tmp_path / "ranks.py").write_text(inspect.getsource(lightning_model) + TWO_RANKS)
    command, quiet = [*own_network, sys.executable, "ranks.py"], {"HF_HUB_OFFLINE": "1"}
    subprocess.run(command, cwd=tmp_path, env=os.environ | quiet, check=True, timeout=300)
    by_rank = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    lightning, accelerate, dcp = zip(*by_rank, strict=True)
    assert (TRAINERS["lightning"].keeps, lightning) == ("rank0", (0, 0))
    assert (TRAINERS["accelerate"].keeps, accelerate) == ("last-writer", (1, 1))
    states = [{"shared": rank, f"own_{rank}": rank} for rank in range(2)]
    orders = (states, states[::-1])
    assert TRAINERS["torchtitan"].keeps == "one-per-key"
    assert list(dcp) in [[one_value_per_key(own, order) for own in states] for order in orders]
