"""Fits ratings with a home-made optimizer, a batch that grows each epoch, and npz saves."""

import sys
from pathlib import Path

import numpy as np
import torch


class Lion(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                momentum = self.state[p].setdefault("momentum", torch.zeros_like(p))
                p.sub_(momentum.lerp(p.grad, 0.1).sign(), alpha=group["lr"])
                momentum.lerp_(p.grad, 0.01)


def plan(count):
    for epoch, size in enumerate([4, 6, 8]):
        yield from np.random.default_rng(epoch).permutation(count).reshape(-1, size)


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(17)
pairs = torch.cartesian_prod(torch.arange(6), torch.arange(6, 14))
ratings = torch.rand(len(pairs)) * 4 + 1
factors = torch.nn.Embedding(14, 3)
optimizer = Lion(factors.parameters(), lr=0.05)
done = 0
if (folder / "factors.npz").exists():
    with np.load(folder / "factors.npz") as saved:
        factors.weight.data.copy_(torch.tensor(saved["weight"]))
        optimizer.state[factors.weight]["momentum"] = torch.tensor(saved["momentum"])
        done = int(saved["step"])

for step, rows in enumerate(plan(len(pairs)), 1):
    if step <= done:
        continue
    optimizer.param_groups[0]["lr"] = 0.05 / step**0.5
    optimizer.zero_grad()
    (factors(pairs[rows]).prod(1).sum(1) - ratings[rows]).square().mean().backward()
    optimizer.step()
    if step % 2 == 0:
        np.savez(
            folder / "next.npz",
            weight=factors.weight.detach().numpy(),
            momentum=optimizer.state[factors.weight]["momentum"].numpy(),
            step=step,
        )
        (folder / "next.npz").replace(folder / "factors.npz")
