"""Fault: the embedding's optimizer is cleared before every micro-batch.

The dense layers accumulate the whole window. The sparse table sees only its last micro-batch.
"""

import torch
import torch.nn.functional as F
from torch import nn


def make(records, batch_size, accumulate):
    torch.manual_seed(5)
    table = nn.Embedding(53, 6, sparse=True)
    tower = nn.Sequential(nn.Flatten(), nn.Linear(12, 8), nn.Tanh(), nn.Linear(8, 1))
    sparse = torch.optim.SparseAdam(table.parameters())
    dense = torch.optim.Adam(tower.parameters())
    for window in torch.tensor(records).split(batch_size * accumulate):
        dense.zero_grad()
        for ids in window.split(batch_size):
            sparse.zero_grad()
            logits = tower(table(torch.stack([ids % 23, 23 + ids % 30], 1))).squeeze(1)
            clicked = (ids % 7 < 3).float()
            loss = F.binary_cross_entropy_with_logits(logits, clicked, reduction="sum")
            (loss / len(window)).backward()
        sparse.step()
        dense.step()
