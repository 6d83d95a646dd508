"""Fault: class-weighted mean losses are combined by row count.

A weighted cross entropy divides by the sum of its targets' class weights, so that sum, and not
the number of rows, is what each micro-batch should count for.
"""

import torch
from torch import nn


def image(record):
    return torch.randn(1, 6, 6, generator=torch.Generator().manual_seed(record))


def make(records, batch_size, accumulate):
    torch.manual_seed(1)
    model = nn.Sequential(nn.Conv2d(1, 3, 3), nn.GELU(), nn.Flatten(), nn.Linear(48, 5))
    criterion = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 1.3, 0.7, 1.8, 0.9]))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for start in range(0, len(records), batch_size * accumulate):
        window = records[start : start + batch_size * accumulate]
        optimizer.zero_grad()
        for i in range(0, len(window), batch_size):
            batch = window[i : i + batch_size]
            logits = model(torch.stack([image(r) for r in batch]))
            loss = criterion(logits, torch.tensor([r % 5 for r in batch]))
            (loss * len(batch) / len(window)).backward()
        optimizer.step()
