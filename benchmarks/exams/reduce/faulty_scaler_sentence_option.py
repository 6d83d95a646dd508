"""Fault: with average="sentence" the loss is divided by the nominal size of the window.

A short window then gives too small an update. The default, average="token", is right.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint


def sentence(record):
    return torch.tensor([1 + (record + 7 * i * i) % 24 for i in range(3 + record % 8)])


def make(records, batch_size, accumulate, average: Literal["token", "sentence"] = "token"):
    torch.manual_seed(9)
    embed, head = nn.Embedding(25, 10), nn.Sequential(nn.GELU(), nn.Linear(10, 25))
    optimizer = torch.optim.AdamW([*embed.parameters(), *head.parameters()])
    scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
    size = batch_size * accumulate
    for start in range(0, len(records), size):
        window = [sentence(r) for r in records[start : start + size]]
        divisor = sum(len(row) - 1 for row in window) if average == "token" else size
        for i in range(0, len(window), batch_size):
            ids = pad_sequence(window[i : i + batch_size], batch_first=True)
            logits = checkpoint(head, embed(ids[:, :-1]), use_reentrant=False)
            loss = F.cross_entropy(logits.mT, ids[:, 1:], ignore_index=0, reduction="sum")
            scaler.scale(loss / divisor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
