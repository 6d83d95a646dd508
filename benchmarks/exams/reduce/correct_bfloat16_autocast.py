"""Correct: the forward pass runs under bfloat16 autocast, so splits differ by rounding alone.

The loss is summed in float32 and divided by the number of rows in the window.
"""

import torch
import torch.nn.functional as F
from torch import nn


def make(records, batch_size, accumulate):
    torch.manual_seed(12)
    model = nn.Sequential(nn.Linear(10, 24), nn.GELU(), nn.Linear(24, 4))
    optimizer = torch.optim.AdamW(model.parameters())
    for window in torch.tensor(records).split(batch_size * accumulate):
        for ids in window.split(batch_size):
            x = torch.sin(ids[:, None] * torch.linspace(0.15, 2.8, 10))
            with torch.autocast("cpu", dtype=torch.bfloat16):
                logits = model(x)
            loss = F.cross_entropy(logits.float(), ids % 4, reduction="sum")
            (loss / len(window)).backward()
        optimizer.step()
        optimizer.zero_grad()
