"""Fault: the ridge penalty is added in full to every micro-batch.

The data term is scaled properly, but the penalty grows with the number of micro-batches.
"""

import torch


def make(records, batch_size, accumulate):
    weight = torch.nn.Parameter(torch.linspace(-1, 1, 5, dtype=torch.float64))
    bias = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))
    optimizer = torch.optim.SGD([weight, bias], lr=0.1)
    for window in torch.tensor(records, dtype=torch.float64).split(batch_size * accumulate):
        optimizer.zero_grad()
        for ids in window.split(batch_size):
            x = torch.cos(ids[:, None] * torch.arange(1, 6) * 0.37)
            error = x @ weight + bias - (ids % 9) / 4
            loss = error.square().sum() / len(window) + 0.005 * weight.square().sum()
            loss.backward()
        optimizer.step()
