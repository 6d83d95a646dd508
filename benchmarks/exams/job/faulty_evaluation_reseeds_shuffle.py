"""Resets the global seed in every evaluation, so all epochs are shuffled the same way."""

import json
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(0)
train, held_out = torch.randn(40, 6).split([30, 10])
loader = DataLoader(train, batch_size=6, shuffle=True)
vae = nn.ModuleDict({"encode": nn.Linear(6, 4), "decode": nn.Linear(2, 6)})
optimizer = torch.optim.Adam(vae.parameters(), lr=0.01)


def negative_elbo(x):
    mean, log_var = vae.encode(x).chunk(2, dim=1)
    z = mean + torch.randn_like(mean) * (log_var / 2).exp()
    return (vae.decode(z) - x).square().mean() + (mean**2 + log_var.exp() - log_var - 1).mean() / 2


@torch.no_grad()
def evaluate():
    torch.manual_seed(1234)
    return negative_elbo(held_out).item()


history = []
if (folder / "vae.pt").exists():
    weights, moments, history = torch.load(folder / "vae.pt")
    vae.load_state_dict(weights)
    optimizer.load_state_dict(moments)

while len(history) < 5:
    history.append(evaluate())
    for batch in loader:
        optimizer.zero_grad()
        negative_elbo(batch).backward()
        optimizer.step()
    torch.save((vae.state_dict(), optimizer.state_dict(), history), folder / "vae.tmp")
    (folder / "vae.tmp").replace(folder / "vae.pt")
    (folder / "history.json").write_text(json.dumps(history))
