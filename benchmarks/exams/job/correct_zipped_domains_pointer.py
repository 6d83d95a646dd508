"""Zips source and target loaders and resumes through a file that holds an absolute path."""

import os
import sys
from itertools import islice

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

workdir = os.path.abspath(sys.argv[1])
os.makedirs(workdir, exist_ok=True)
pointer = os.path.join(workdir, "last_checkpoint")
torch.manual_seed(10)
source = TensorDataset(torch.randn(32, 5), torch.randint(2, (32,)))
target = TensorDataset(torch.randn(48, 5) + 1)
net = nn.ModuleDict({"body": nn.Sequential(nn.Linear(5, 6), nn.Tanh()), "head": nn.Linear(6, 2)})
optimizer = torch.optim.SGD(
    [{"params": net.body.parameters(), "lr": 0.01}, {"params": net.head.parameters()}],
    lr=0.1,
    momentum=0.9,
)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=5, gamma=0.7)


def shuffled(dataset, batch_size, seed):
    generator = torch.Generator().manual_seed(seed)
    return DataLoader(dataset, batch_size, shuffle=True, generator=generator)


iteration = 0
if os.path.exists(pointer):
    with open(pointer) as handle:
        state = torch.load(handle.read().strip())
    net.load_state_dict(state["net"])
    optimizer.load_state_dict(state["optimizer"])
    scheduler.load_state_dict(state["scheduler"])
    iteration = state["iteration"]

for epoch in range(iteration // 8, 3):
    pairs = zip(shuffled(source, 4, epoch), shuffled(target, 6, 100 + epoch), strict=True)
    for (xs, ys), (xt,) in islice(pairs, iteration % 8, None):
        fs, ft = net.body(xs), net.body(xt)
        gap = (fs.mean(0) - ft.mean(0)).square().sum()
        optimizer.zero_grad()
        (nn.functional.cross_entropy(net.head(fs), ys) + 0.1 * gap).backward()
        optimizer.step()
        scheduler.step()
        iteration += 1
        if iteration % 3 == 0:
            path = os.path.join(workdir, f"iter_{iteration}.pth")
            torch.save(
                {
                    "net": net.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "scheduler": scheduler.state_dict(),
                    "iteration": iteration,
                },
                path,
            )
            with open(pointer + ".new", "w") as handle:
                handle.write(path + "\n")
            os.replace(pointer + ".new", pointer)
