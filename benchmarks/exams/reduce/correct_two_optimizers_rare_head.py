"""Correct: each head is divided by its own count in the window, and the penalty is added once.

Many micro-batches skip the rare head. The table has sparse gradients and its own optimizer. The
attention-style key bias shifts all logits alike, so its gradient is only rounding noise.
"""

import torch
import torch.nn.functional as F
from torch import nn


def make(records, batch_size, accumulate):
    torch.manual_seed(13)
    table = nn.Embedding(41, 8, sparse=True)
    key, topic, price = nn.Linear(8, 1), nn.Linear(8, 3), nn.Linear(8, 1)
    dense = torch.optim.AdamW([*key.parameters(), *topic.parameters(), *price.parameters()])
    sparse = torch.optim.SparseAdam(table.parameters())
    for window in torch.tensor(records).split(batch_size * accumulate):
        priced = (window % 4 == 0).sum()
        for ids in window.split(batch_size):
            fields = table(torch.stack([ids % 41, ids // 7 % 41, (ids * 3 + 1) % 37], 1))
            pooled = (key(fields).softmax(1) * fields).sum(1)
            loss = F.cross_entropy(topic(pooled), ids % 3, reduction="sum") / len(window)
            known = ids % 4 == 0
            if known.any():
                error = price(pooled[known]).squeeze(1) - (ids[known] % 11) / 5
                loss = loss + 0.5 * error.square().sum() / priced
            loss.backward()
        (0.01 * topic.weight.square().sum()).backward()
        for optimizer in (dense, sparse):
            optimizer.step()
            optimizer.zero_grad()
