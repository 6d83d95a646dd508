"""Fault: the box loss is a mean over each micro-batch's positive rows, weighted by all rows.

The class loss is right. Rows with a box count for more where few of them share a micro-batch.
"""

import torch
import torch.nn.functional as F
from torch import nn


def make(records, batch_size, accumulate):
    torch.manual_seed(3)
    net = nn.ModuleDict(
        {"trunk": nn.Linear(6, 16), "cls": nn.Linear(16, 3), "box": nn.Linear(16, 4)}
    )
    optimizer = torch.optim.AdamW(net.parameters())
    for window in torch.tensor(records).split(batch_size * accumulate):
        for ids in window.split(batch_size):
            x = torch.sin(ids[:, None] * torch.linspace(0.2, 2.3, 6))
            boxes = torch.cos(ids[:, None] * torch.linspace(0.5, 1.4, 4))
            labels = ids % 3
            hidden = net["trunk"](x).relu()
            loss = F.cross_entropy(net["cls"](hidden), labels)
            positive = labels > 0
            if positive.any():
                loss = loss + 0.1 * F.smooth_l1_loss(net["box"](hidden[positive]), boxes[positive])
            (loss * len(ids) / len(window)).backward()
        optimizer.step()
        optimizer.zero_grad()
