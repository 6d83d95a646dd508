"""Saves a batch count that begins at the restart, so a second restart repeats records."""

import sys
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(4)
rows = [{"x": torch.randn(5), "y": i % 3} for i in range(72)]
model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
first, skip = 0, 0
if (folder / "state.pt").exists():
    weights, moments, first, skip = torch.load(folder / "state.pt")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)

for epoch in range(first, 2):
    loader = DataLoader(rows, 4, shuffle=True, generator=torch.Generator().manual_seed(epoch))
    for count, batch in enumerate(islice(loader, skip, None), 1):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch["x"]), batch["y"]).backward()
        optimizer.step()
        if count % 3 == 0:
            torch.save((model.state_dict(), optimizer.state_dict(), epoch, count), folder / "tmp")
            (folder / "tmp").replace(folder / "state.pt")
    skip = 0
