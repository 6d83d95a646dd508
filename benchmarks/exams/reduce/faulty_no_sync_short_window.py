"""Fault: a short last window is stepped without ever leaving DDP's no_sync.

Full windows are right. In a short one each rank updates from its own gradient alone.
"""

import contextlib
import math

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def make(records, batch_size, accumulate, rank, world_size):
    torch.manual_seed(2)
    model = nn.Sequential(nn.Linear(4, 8), nn.SiLU(), nn.Linear(8, 1))
    if world_size > 1:
        model = DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters())
    per_step = batch_size * world_size
    steps = math.ceil(len(records) / per_step)
    per_update = per_step * accumulate
    for step in range(steps):
        in_window = min(per_update, len(records) - step // accumulate * per_update)
        mine = records[step * per_step : (step + 1) * per_step][rank::world_size]
        ids = torch.tensor(mine, dtype=torch.float32).unsqueeze(1)
        x, y = torch.sin(ids * torch.tensor([0.3, 0.7, 1.1, 1.9])), torch.cos(ids * 0.4)
        boundary = (step + 1) % accumulate == 0
        skip = world_size > 1 and not boundary
        with model.no_sync() if skip else contextlib.nullcontext():
            ((model(x) - y).square().sum() * world_size / in_window).backward()
        if boundary or step == steps - 1:
            optimizer.step()
            optimizer.zero_grad()
