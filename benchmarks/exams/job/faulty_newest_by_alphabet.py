"""Picks the newest checkpoint by name, so after epoch 10 it goes back to epoch 9."""

import glob
import os
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

log_dir = sys.argv[1]
os.makedirs(log_dir, exist_ok=True)
torch.manual_seed(31)
loader = DataLoader(TensorDataset(torch.randn(18, 4, 3), torch.randn(18, 1)), 6, shuffle=True)
net = nn.ModuleDict({"gru": nn.GRU(3, 5, batch_first=True), "out": nn.Linear(5, 1)})
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
finished = 0
candidates = sorted(glob.glob("epoch_*.pt", root_dir=log_dir))
if candidates:
    finished, weights, moments = torch.load(os.path.join(log_dir, candidates[-1]))
    net.load_state_dict(weights)
    optimizer.load_state_dict(moments)

for epoch in range(finished + 1, 17):
    torch.manual_seed(1000 + epoch)
    for series, future in loader:
        _, hidden = net.gru(series)
        optimizer.zero_grad()
        nn.functional.mse_loss(net.out(hidden[-1]), future).backward()
        optimizer.step()
    scratch = os.path.join(log_dir, "saving.tmp")
    torch.save((epoch, net.state_dict(), optimizer.state_dict()), scratch)
    os.replace(scratch, os.path.join(log_dir, f"epoch_{epoch}.pt"))
