"""Correct: a batch is packed into one row, and attention stays inside each document.

Positions restart with each document, and no target crosses a boundary.
"""

import torch
import torch.nn.functional as F
from torch import nn


@torch.no_grad()
def make(records, batch_size):
    torch.manual_seed(14)
    embed, position, head = nn.Embedding(33, 16), nn.Embedding(16, 16), nn.Linear(16, 33)
    attention = nn.MultiheadAttention(16, 2, dropout=0.1).eval()
    nll, tokens = torch.zeros((), dtype=torch.float64), 0
    for start in range(0, len(records), batch_size):
        cells = [
            (r, i, (r // (i + 1) + i) % 33)
            for r in records[start : start + batch_size]
            for i in range(2 + r % 9)
        ]
        owner, index, ids = torch.tensor(cells).unbind(1)
        blocked = (owner[:, None] != owner) | (index[:, None] < index)
        hidden = embed(ids) + position(index)
        hidden = hidden + attention(hidden, hidden, hidden, attn_mask=blocked)[0]
        inside = owner[1:] == owner[:-1]
        nll += F.cross_entropy(head(hidden)[:-1][inside], ids[1:][inside], reduction="sum")
        tokens += int(inside.sum())
    return {"perplexity": (nll / tokens).exp().item(), "tokens": tokens}
