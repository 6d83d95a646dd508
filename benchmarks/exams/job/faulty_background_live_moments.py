"""Copies the weights for a background save but hands over the optimizer's live tensors."""

import sys
import threading
import time
from pathlib import Path

import torch
from torch import nn

STORAGE_LATENCY, READ_LATENCY = 0.05, 0.015
folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)


def upload(snapshot):
    time.sleep(STORAGE_LATENCY)
    torch.save(snapshot, folder / "upload.part")
    (folder / "upload.part").replace(folder / "model.ckpt")


def read_batch(step):
    time.sleep(READ_LATENCY)
    order = torch.randperm(48, generator=torch.Generator().manual_seed(step // 8))
    return table[order.chunk(8)[step % 8]].split([4, 1], dim=1)


torch.manual_seed(15)
table = torch.randn(48, 5)
model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
start, writer = 0, None
if (folder / "model.ckpt").exists():
    start, weights, moments = torch.load(folder / "model.ckpt")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)

for step in range(start, 24):
    x, y = read_batch(step)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
    if step % 4 == 3:
        if writer:
            writer.join()
        weights = {name: value.clone() for name, value in model.state_dict().items()}
        writer = threading.Thread(
            target=upload, args=((step + 1, weights, optimizer.state_dict()),)
        )
        writer.start()
if writer:
    writer.join()
