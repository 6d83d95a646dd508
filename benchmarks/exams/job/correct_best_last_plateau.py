"""Validates without no_grad after each short epoch and keeps best, last and a CSV log."""

import csv
import os
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

save_dir = sys.argv[1]
os.makedirs(save_dir, exist_ok=True)


def save(state, name):
    path = os.path.join(save_dir, name)
    torch.save(state, path + ".tmp")
    os.replace(path + ".tmp", path)


torch.manual_seed(0)
train_set, val_set = random_split(TensorDataset(torch.randn(40, 6), torch.randn(40, 1)), [30, 10])
train_loader = DataLoader(train_set, batch_size=8, shuffle=True)
val_loader = DataLoader(val_set, batch_size=5, shuffle=True)
model = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Dropout(0.2), nn.Linear(12, 1))
criterion = nn.MSELoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=1)

start_epoch, best = 0, float("inf")
if os.path.exists(os.path.join(save_dir, "last.pt")):
    checkpoint = torch.load(os.path.join(save_dir, "last.pt"))
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.load_state_dict(checkpoint["scheduler"])
    torch.set_rng_state(checkpoint["rng"])
    start_epoch, best = checkpoint["epoch"] + 1, checkpoint["best"]

for epoch in range(start_epoch, 7):
    model.train()
    for x, y in train_loader:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
    model.eval()
    val_loss = sum(criterion(model(x), y).item() for x, y in val_loader) / len(val_loader)
    scheduler.step(val_loss)
    with open(os.path.join(save_dir, "results.csv"), "a", newline="") as log:
        csv.writer(log).writerow([epoch, val_loss, optimizer.param_groups[0]["lr"]])
    if val_loss < best:
        best = val_loss
        save(model.state_dict(), "best.pt")
    save(
        {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "scheduler": scheduler.state_dict(),
            "rng": torch.get_rng_state(),
            "epoch": epoch,
            "best": best,
        },
        "last.pt",
    )
