"""Saves while the averaged weights are swapped in, so a restart trains on from the average."""

import sys
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


@contextmanager
def averaged(model, shadow):
    backup = {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(shadow)
    yield
    model.load_state_dict(backup)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(27)
    train = TensorDataset(torch.randn(24, 5), torch.randn(24, 2))
    val_x, val_y = torch.randn(8, 5), torch.randn(8, 2)
    model = nn.Sequential(nn.Linear(5, 8), nn.Mish(), nn.Linear(8, 2))
    optimizer = torch.optim.RAdam(model.parameters(), lr=0.02)
    shadow = {name: value.clone() for name, value in model.state_dict().items()}
    first = 0
    if (folder / "last.ckpt").exists():
        first, weights, shadow, moments = torch.load(folder / "last.ckpt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    for epoch in range(first, 6):
        generator = torch.Generator().manual_seed(epoch)
        for x, y in DataLoader(train, 6, shuffle=True, generator=generator):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            for name, value in model.state_dict().items():
                shadow[name].lerp_(value, 0.3)
        with averaged(model, shadow), torch.no_grad():
            print(f"epoch {epoch}: {nn.functional.mse_loss(model(val_x), val_y):.4f}")
            state = (epoch + 1, model.state_dict(), shadow, optimizer.state_dict())
            torch.save(state, folder / "last.tmp")
            (folder / "last.tmp").replace(folder / "last.ckpt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
