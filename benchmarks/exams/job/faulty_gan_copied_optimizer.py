"""Saves one critic's optimizer under both keys, so the other resumes with wrong moments."""

import os
import sys

import torch
from torch import nn

os.makedirs(sys.argv[1], exist_ok=True)
path = os.path.join(sys.argv[1], "twin_critics.tar")
torch.manual_seed(9)
samples = torch.randn(40, 3) + 1
G = nn.Linear(2, 3)
D1, D2 = (nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1)) for _ in range(2))
opt_G, opt_D1, opt_D2 = (torch.optim.Adam(net.parameters(), lr=0.005) for net in (G, D1, D2))
start = 0
if os.path.exists(path):
    saved = torch.load(path)
    for net, weights in zip((G, D1, D2), saved["nets"], strict=True):
        net.load_state_dict(weights)
    opt_G.load_state_dict(saved["opt_G"])
    opt_D1.load_state_dict(saved["opt_D1"])
    opt_D2.load_state_dict(saved["opt_D2"])
    start = saved["iteration"]

for iteration in range(start, 15):
    order = torch.randperm(40, generator=torch.Generator().manual_seed(iteration // 5))
    real = samples[order.split(8)[iteration % 5]]
    fake = G(torch.randn(8, 2))
    for critic, optimizer in ((D1, opt_D1), (D2, opt_D2)):
        optimizer.zero_grad()
        ((critic(real) - 1).square() + critic(fake.detach()).square()).mean().backward()
        optimizer.step()
    opt_G.zero_grad()
    ((D1(fake) - 1).square() + (D2(fake) - 1).square()).mean().backward()
    opt_G.step()
    if iteration % 3 == 2:
        saved = {
            "nets": [net.state_dict() for net in (G, D1, D2)],
            "opt_G": opt_G.state_dict(),
            "opt_D1": opt_D1.state_dict(),
            "opt_D2": opt_D1.state_dict(),
            "iteration": iteration + 1,
        }
        torch.save(saved, path + ".tmp")
        os.replace(path + ".tmp", path)
