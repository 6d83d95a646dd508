"""Fault: the hand-made all-reduce covers the model but not the learned temperature.

That one scalar is updated from each rank's own records only.
"""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


def make(records, batch_size, rank, world_size):
    torch.manual_seed(4)
    model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 6))
    log_scale = nn.Parameter(torch.tensor(0.5))
    optimizer = torch.optim.AdamW(
        [{"params": model.parameters()}, {"params": [log_scale], "weight_decay": 0.0}]
    )
    for batch in torch.tensor(records).split(batch_size * world_size):
        ids = batch[rank::world_size]
        logits = model(torch.sin(ids[:, None] * torch.linspace(0.1, 2.9, 8))) * log_scale.exp()
        (F.cross_entropy(logits, ids % 6, reduction="sum") / len(batch)).backward()
        if world_size > 1:
            for parameter in model.parameters():
                dist.all_reduce(parameter.grad)
        optimizer.step()
        optimizer.zero_grad()
