"""Fault: the error sum includes the records that DistributedSampler repeats as padding.

The divisor is the data set's true length, so all is well when the ranks divide the records.
"""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def make(records, batch_size, rank, world_size):
    ids = torch.tensor(records, dtype=torch.float64)
    data = TensorDataset(torch.stack([ids.sin(), (ids / 3).cos()], 1), 2 + ids % 7)
    sampler = DistributedSampler(data, num_replicas=world_size, rank=rank, shuffle=False)
    coefficients = torch.tensor([0.8, -0.5], dtype=torch.float64)
    error = torch.zeros((), dtype=torch.float64)
    for x, y in DataLoader(data, batch_size=batch_size, sampler=sampler):
        error += (x @ coefficients - y).abs().sum()
    if world_size > 1:
        dist.all_reduce(error)
    return {"mae": error.item() / len(data)}
