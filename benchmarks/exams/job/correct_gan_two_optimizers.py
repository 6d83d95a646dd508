"""Trains a small GAN and saves both networks and both optimizers in one atomic file."""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import softplus
from torch.utils.data import DataLoader, TensorDataset

out = Path(sys.argv[1])
out.mkdir(parents=True, exist_ok=True)
torch.manual_seed(1)
points = TensorDataset(torch.randn(48, 3) * 0.5 + 2)
gen = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 3))
disc = nn.Sequential(nn.Linear(3, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
opt_g = torch.optim.Adam(gen.parameters(), 2e-3, betas=(0.5, 0.999))
opt_d = torch.optim.Adam(disc.parameters(), 4e-3, betas=(0.5, 0.999))
parts = {"gen": gen, "disc": disc, "opt_g": opt_g, "opt_d": opt_d}

done = 0
if (out / "gan.pt").exists():
    saved = torch.load(out / "gan.pt")
    done = saved["done"]
    for name, part in parts.items():
        part.load_state_dict(saved[name])

for epoch in range(done // 6, 3):
    order = torch.randperm(48, generator=torch.Generator().manual_seed(epoch)).tolist()
    for (real,) in DataLoader(points, batch_size=8, sampler=order[done % 6 * 8 :]):
        fake = gen(torch.randn(len(real), 2))
        opt_d.zero_grad()
        (softplus(-disc(real)).mean() + softplus(disc(fake.detach())).mean()).backward()
        opt_d.step()
        opt_g.zero_grad()
        softplus(-disc(fake)).mean().backward()
        opt_g.step()
        done += 1
        if done % 2 == 0:
            saved = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**saved, "done": done}, out / "gan.part")
            (out / "gan.part").replace(out / "gan.pt")
