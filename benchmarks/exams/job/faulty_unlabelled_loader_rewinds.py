"""Skips ahead only in the labelled loader, so the unlabelled one starts its epoch again."""

import sys
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(33)
seeds = torch.Generator(), torch.Generator()
labelled = DataLoader(
    TensorDataset(torch.randn(32, 4), torch.randint(3, (32,))), 4, shuffle=True, generator=seeds[0]
)
unlabelled = DataLoader(torch.randn(64, 4), 8, shuffle=True, generator=seeds[1])
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
step = 0
if (folder / "semi.pt").exists():
    step, weights, moments = torch.load(folder / "semi.pt")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)

for epoch in range(step // len(labelled), 3):
    seeds[0].manual_seed(epoch)
    seeds[1].manual_seed(500 + epoch)
    remaining = islice(labelled, step % len(labelled), None)
    for (x, y), extra in zip(remaining, unlabelled, strict=False):
        entropy = torch.distributions.Categorical(logits=model(extra)).entropy().mean()
        optimizer.zero_grad()
        (nn.functional.cross_entropy(model(x), y) + 0.2 * entropy).backward()
        optimizer.step()
        step += 1
        if step % 3 == 0:
            torch.save((step, model.state_dict(), optimizer.state_dict()), folder / "semi.tmp")
            (folder / "semi.tmp").replace(folder / "semi.pt")
