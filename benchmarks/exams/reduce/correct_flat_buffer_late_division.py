"""Correct: raw sums are backpropagated, and the gradient is divided only after the all-reduce.

The total sample weight travels in the same flat buffer. A rank may have no records at all.
"""

import torch
import torch.distributed as dist


def make(records, batch_size, accumulate, rank, world_size):
    weight = torch.nn.Parameter(torch.tensor([0.3, -0.2, 0.9]))
    log_sigma = torch.nn.Parameter(torch.tensor([0.1]))
    optimizer = torch.optim.RMSprop([weight, log_sigma])
    for window in torch.tensor(records).split(batch_size * accumulate * world_size):
        flat = torch.zeros(5)
        mine = window.tensor_split(world_size)[rank]
        for start in range(0, len(mine), batch_size):
            ids = mine[start : start + batch_size]
            x = torch.sin(ids[:, None] * torch.tensor([0.4, 1.3, 2.1]))
            importance = 1.0 + ids % 4
            nll = 0.5 * ((x @ weight - ids % 5) / log_sigma.exp()).square() + log_sigma
            grads = torch.autograd.grad((nll * importance).sum(), [weight, log_sigma])
            flat += torch.cat([*grads, importance.sum().view(1)])
        if world_size > 1:
            dist.all_reduce(flat)
        weight.grad, log_sigma.grad = flat[:3] / flat[4], flat[3:4] / flat[4]
        optimizer.step()
