"""Applies the last epoch's learning-rate cut again when it restarts inside that epoch."""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

EPOCHS, BATCH, STEPS = 4, 5, 8


def adjust_learning_rate(optimizer, epoch):
    if epoch == EPOCHS - 1:
        for group in optimizer.param_groups:
            group["lr"] *= 0.1


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(12)
    data = TensorDataset(torch.rand(40, 1, 4, 4), torch.randint(2, (40,)))
    model = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-4)
    step = 0
    if (folder / "checkpoint.pth").exists():
        state = torch.load(folder / "checkpoint.pth")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
    for epoch in range(step // STEPS, EPOCHS):
        adjust_learning_rate(optimizer, epoch)
        order = torch.randperm(len(data), generator=torch.Generator().manual_seed(epoch)).tolist()
        for images, labels in DataLoader(Subset(data, order[step % STEPS * BATCH :]), BATCH):
            if torch.rand(()) < 0.5:
                images = images.flip(-1)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            step += 1
            if step % 2 == 0:
                state = {
                    "model": model.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "step": step,
                }
                torch.save(state, folder / "checkpoint.tmp")
                (folder / "checkpoint.tmp").replace(folder / "checkpoint.pth")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
