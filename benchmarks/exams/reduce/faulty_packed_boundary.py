"""Fault: in a packed row, each document's last token is scored on the next one's first.

Those targets exist only between neighbours in a batch, so perplexity moves with the batch size.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn


def document(record):
    return [0] + [2 + (record // (i + 1) + 5 * i) % 38 for i in range(5 + record % 13)] + [1]


@torch.no_grad()
def make(records, batch_size):
    torch.manual_seed(6)
    model = nn.Sequential(nn.Embedding(40, 16), nn.Linear(16, 40)).eval()
    nll, tokens = 0.0, 0
    for start in range(0, len(records), batch_size):
        row = torch.tensor([t for r in records[start : start + batch_size] for t in document(r)])
        nll += F.cross_entropy(model(row[:-1]), row[1:], reduction="sum").item()
        tokens += len(row) - 1
    return math.exp(nll / tokens)
