"""Replaces weights and trainer state separately, so a kill between them mixes two updates."""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn


def write_atomically(writer, payload, path):
    scratch = path.with_name(path.name + ".incomplete")
    writer(payload, scratch)
    scratch.replace(path)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(23)
    inputs = torch.randn(42, 6)
    teacher = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 4)).eval()
    student = nn.Linear(6, 4)
    optimizer = torch.optim.AdamW(student.parameters(), lr=0.02)
    start = 0
    if (folder / "trainer.pt").exists():
        student.load_state_dict(load_file(folder / "student.safetensors"))
        trainer = torch.load(folder / "trainer.pt")
        optimizer.load_state_dict(trainer["optimizer"])
        start = trainer["step"]
    for step in range(start, 21):
        order = torch.randperm(42, generator=torch.Generator().manual_seed(step // 7))
        x = inputs[order.view(7, 6)[step % 7]]
        with torch.no_grad():
            soft = (teacher(x) / 2).softmax(-1)
        optimizer.zero_grad()
        nn.functional.cross_entropy(student(x) / 2, soft).backward()
        optimizer.step()
        if (step + 1) % 3 == 0:
            write_atomically(save_file, student.state_dict(), folder / "student.safetensors")
            trainer = {"optimizer": optimizer.state_dict(), "step": step + 1}
            write_atomically(torch.save, trainer, folder / "trainer.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
