"""Fault: the window's tokens are counted before the labels are shifted.

With left padding the shift drops a real label only from the longest rows of each micro-batch,
so how many tokens reach the loss depends on which rows share a micro-batch.
"""

import torch
import torch.nn.functional as F
from torch import nn


def collate(records):
    rows = [[1 + (r * (i + 3) + i * i) % 30 for i in range(4 + r % 11)] for r in records]
    width = max(map(len, rows))
    ids = torch.tensor([[0] * (width - len(row)) + row for row in rows])
    return ids, ids.masked_fill(ids == 0, -100)


def make(records, batch_size, accumulate):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(31, 12), nn.Tanh(), nn.Linear(12, 31))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    batches = [collate(records[i : i + batch_size]) for i in range(0, len(records), batch_size)]
    for start in range(0, len(batches), accumulate):
        window = batches[start : start + accumulate]
        tokens = sum((labels != -100).sum() for _, labels in window)
        for ids, labels in window:
            logits = model(ids)[:, :-1].transpose(1, 2)
            (F.cross_entropy(logits, labels[:, 1:], reduction="sum") / tokens).backward()
        optimizer.step()
        optimizer.zero_grad()
