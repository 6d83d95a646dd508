"""Correct: losses are divided by the nominal window, and a short window is made up afterwards.

The gradients are unscaled and then multiplied by nominal over actual rows, just before the step.
"""

import torch
from torch import nn
from torch.utils.data import DataLoader


def make(records, batch_size, accumulate):
    torch.manual_seed(17)
    model = nn.Sequential(nn.Linear(5, 12), nn.LayerNorm(12), nn.ELU(), nn.Linear(12, 2))
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1.0, step / 10))
    scaler = torch.amp.GradScaler("cpu", init_scale=1024.0 * accumulate)
    loader = DataLoader(records, batch_size=batch_size)
    nominal, seen = batch_size * accumulate, 0
    for step, ids in enumerate(loader, 1):
        x = torch.cos(ids[:, None] * torch.linspace(0.3, 2.2, 5))
        y = torch.stack([ids % 3, ids % 5], 1).float()
        scaler.scale(nn.functional.huber_loss(model(x), y, reduction="sum") / nominal).backward()
        seen += len(ids)
        if step % accumulate == 0 or step == len(loader):
            scaler.unscale_(optimizer)
            for parameter in model.parameters():
                parameter.grad.mul_(nominal / seen)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
            optimizer.zero_grad()
            seen = 0
