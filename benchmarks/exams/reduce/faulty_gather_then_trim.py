"""Fault: gathered rows are joined rank after rank and then cut to the data set's length.

The sampler pads the end of each short rank, so the cut is right only when at most one rank is
padded. On three ranks with one record over, a repeat stays and a real record is lost.
"""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.utils.data import DataLoader, DistributedSampler


def make(records, batch_size, rank, world_size):
    sampler = DistributedSampler(records, num_replicas=world_size, rank=rank, shuffle=False)
    rows = []
    for ids in DataLoader(records, batch_size=batch_size, sampler=sampler):
        rows.append(torch.stack([torch.sigmoid(2 * torch.sin(ids * 0.61)), (ids % 2).float()], 1))
    rows = torch.cat(rows)
    if world_size > 1:
        parts = [torch.empty_like(rows) for _ in range(world_size)]
        dist.all_gather(parts, rows)
        rows = torch.cat(parts)
    scores, labels = rows[: len(records)].unbind(1)
    return {
        "brier": F.mse_loss(scores, labels).item(),
        "log_loss": F.binary_cross_entropy(scores, labels).item(),
    }
