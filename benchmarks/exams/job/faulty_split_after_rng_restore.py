"""Splits the data after restoring the random state, so a restart trains on validation rows."""

import csv
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(2024)
patients = TensorDataset(torch.randn(40, 7), torch.randint(2, (40, 1)).float())
model = nn.Sequential(nn.Linear(7, 5), nn.ReLU(), nn.Linear(5, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
criterion = nn.BCEWithLogitsLoss()
first = 0
if (folder / "resume.pt").exists():
    first, weights, moments, rng = torch.load(folder / "resume.pt")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
    torch.set_rng_state(rng)

train, validation = random_split(patients, [32, 8])
for epoch in range(first, 6):
    for x, y in DataLoader(train, batch_size=8, shuffle=True):
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
    with torch.no_grad(), (folder / "validation.csv").open("a", newline="") as log:
        for x, y in DataLoader(validation, batch_size=8):
            csv.writer(log).writerow([epoch, criterion(model(x), y).item()])
    state = (epoch + 1, model.state_dict(), optimizer.state_dict(), torch.get_rng_state())
    torch.save(state, folder / "resume.tmp")
    (folder / "resume.tmp").replace(folder / "resume.pt")
