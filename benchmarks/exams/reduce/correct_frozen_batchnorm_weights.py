"""Correct: class-weighted means are combined by each micro-batch's sum of class weights.

The BatchNorm is frozen, so it mixes no rows. Checkpointing runs the backbone twice, and each
image's random flip comes from its own record's seed.
"""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def image(record):
    generator = torch.Generator().manual_seed(record)
    pixels = torch.randn(2, 6, 6, generator=generator)
    return pixels.flip(-1) if torch.rand((), generator=generator) < 0.5 else pixels


def make(records, batch_size, accumulate, recompute: bool = True):
    torch.manual_seed(11)
    backbone = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.SiLU(), nn.Dropout2d(0.2))
    head = nn.Linear(64, 3)
    backbone[1].eval().requires_grad_(False)
    weights = torch.tensor([0.2, 1.0, 5.0])
    criterion = nn.CrossEntropyLoss(weight=weights)
    optimizer = torch.optim.SGD([*backbone.parameters(), *head.parameters()], lr=0.01)
    for window in torch.tensor(records).split(batch_size * accumulate):
        for ids in window.split(batch_size):
            x = torch.stack([image(r) for r in ids.tolist()])
            hidden = checkpoint(backbone, x, use_reentrant=False) if recompute else backbone(x)
            share = weights[ids % 3].sum() / weights[window % 3].sum()
            (criterion(head(hidden.flatten(1)), ids % 3) * share).backward()
        optimizer.step()
        optimizer.zero_grad()
