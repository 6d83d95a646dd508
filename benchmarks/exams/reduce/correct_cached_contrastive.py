"""Correct: the contrastive loss couples rows, but it is always taken over the whole window.

Embeddings are computed without a graph, the loss gives their gradients, and each micro-batch is
run again to push its part of those gradients into the encoder.
"""

import torch
import torch.nn.functional as F
from torch import nn


def views(ids):
    angles = ids[:, None] * torch.linspace(0.2, 2.6, 7)
    return torch.stack([angles.sin(), (angles + 0.7).sin()], 1)


def make(records, batch_size, accumulate):
    torch.manual_seed(16)
    encoder = nn.Sequential(nn.Linear(7, 16), nn.Tanh(), nn.Linear(16, 6))
    optimizer = torch.optim.AdamW(encoder.parameters())
    for window in torch.tensor(records).split(batch_size * accumulate):
        chunks = [views(ids) for ids in window.split(batch_size)]
        with torch.no_grad():
            cache = torch.cat([encoder(chunk) for chunk in chunks])
        queries, keys = F.normalize(cache.requires_grad_(), dim=-1).unbind(1)
        F.cross_entropy(queries @ keys.T / 0.3, torch.arange(len(window))).backward()
        for chunk, gradient in zip(chunks, cache.grad.split(batch_size)):
            encoder(chunk).backward(gradient)
        optimizer.step()
        optimizer.zero_grad()
