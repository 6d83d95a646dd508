"""Points latest at a folder before filling it, so a kill in a save restarts from scratch."""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_model, save_model
from torch import nn


def save(root, step, adapter, optimizer):
    folder = root / f"step-{step:04d}"
    folder.mkdir(parents=True, exist_ok=True)
    link = root / ".latest"
    link.unlink(missing_ok=True)
    link.symlink_to(folder.resolve())
    link.replace(root / "latest")
    (folder / "SUCCESS").unlink(missing_ok=True)
    save_model(adapter, str(folder / "adapter.safetensors"))
    torch.save({"step": step, "optimizer": optimizer.state_dict()}, folder / "training.pt")
    (folder / "SUCCESS").touch()


def restore(latest, adapter, optimizer):
    if not (latest / "SUCCESS").exists():
        return 0
    load_model(adapter, latest / "adapter.safetensors")
    training = torch.load(latest / "training.pt")
    optimizer.load_state_dict(training["optimizer"])
    return training["step"]


def main(root):
    torch.manual_seed(37)
    x, y = torch.randn(48, 6), torch.randint(3, (48,))
    base = nn.Linear(6, 3).requires_grad_(False)
    adapter = nn.Sequential(nn.Linear(6, 2, bias=False), nn.Linear(2, 3, bias=False))
    optimizer = torch.optim.AdamW(adapter.parameters(), lr=0.02)
    for step in range(restore(root / "latest", adapter, optimizer), 24):
        order = torch.randperm(48, generator=torch.Generator().manual_seed(step // 8))
        rows = order.split(6)[step % 8]
        inputs = x[rows]
        optimizer.zero_grad()
        nn.functional.cross_entropy(base(inputs) + adapter(inputs), y[rows]).backward()
        optimizer.step()
        if (step + 1) % 3 == 0:
            save(root, step + 1, adapter, optimizer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
