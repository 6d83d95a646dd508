"""A plain torch loop that can be killed at any moment, and restarted on any number of ranks."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
import torch.distributed as dist

import feedcheck

EPOCHS, RECORDS_IN_A_STEP = 2, 2


def train(records: Sequence[int], folder: Path, save_every: Literal[1, 2] = 1) -> None:
    rank, size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    torch.manual_seed(0)
    model = torch.nn.Embedding(max(records) + 1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    path, step = folder / "checkpoint.pt", 0
    if path.exists():
        checkpoint = torch.load(path)
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        step = checkpoint["step"]

    # The next batch depends only on the step, and not on the number of ranks.
    steps_in_an_epoch = math.ceil(len(records) / RECORDS_IN_A_STEP)
    while step < EPOCHS * steps_in_an_epoch:
        epoch, position = divmod(step, steps_in_an_epoch)
        order = torch.randperm(len(records), generator=torch.Generator().manual_seed(epoch))
        batch = torch.tensor(records)[order.split(RECORDS_IN_A_STEP)[position][rank::size]]
        loss = model(batch).square().sum()
        feedcheck.log(batch, step, epoch=epoch, state=loss)
        optimizer.zero_grad()
        loss.backward()
        if size > 1:
            dist.all_reduce(model.weight.grad)
        optimizer.step()
        step += 1
        if step % save_every == 0 and rank == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            # The file is renamed once it is complete, so a kill never leaves half a checkpoint.
            torch.save(state, path.with_suffix(".partial"))
            os.replace(path.with_suffix(".partial"), path)
