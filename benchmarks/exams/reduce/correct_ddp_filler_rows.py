"""Correct: a rank that runs short feeds DDP a filler row whose labels are all ignored.

The loss is divided by the window's tokens on all ranks, and DDP's averaging is undone. The end
token doubles as padding, so the labels are masked by length.
"""

import contextlib

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils.rnn import pad_sequence


def collate(records):
    rows = [torch.tensor([1 + (r + i * i) % 28 for i in range(2 + r % 9)] + [0]) for r in records]
    if not rows:
        return torch.zeros(1, 1, dtype=torch.long), torch.full((1, 1), -100)
    return (
        pad_sequence([row[:-1] for row in rows], batch_first=True),
        pad_sequence([row[1:] for row in rows], batch_first=True, padding_value=-100),
    )


def make(records, batch_size, accumulate, rank, world_size):
    torch.manual_seed(10)
    model = nn.Sequential(nn.Embedding(29, 12), nn.Dropout(0.1), nn.Linear(12, 29))
    if world_size > 1:
        model = DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    size = batch_size * world_size
    batches = [
        collate(records[i : i + size][rank::world_size]) for i in range(0, len(records), size)
    ]
    for start in range(0, len(batches), accumulate):
        window = batches[start : start + accumulate]
        tokens = sum((labels != -100).sum() for _, labels in window)
        if world_size > 1:
            dist.all_reduce(tokens)
        for i, (ids, labels) in enumerate(window, 1):
            skip = world_size > 1 and i < len(window)
            with model.no_sync() if skip else contextlib.nullcontext():
                loss = F.cross_entropy(model(ids).mT, labels, reduction="sum")
                (loss * world_size / tokens).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
