"""Trains on two random views in bfloat16 and replays an endless loader to find its place."""

import pickle
import sys
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader


def two_views(samples):
    x = torch.stack(samples)
    return [x * (torch.rand_like(x) > 0.15) + 0.05 * torch.randn_like(x) for _ in range(2)]


def forever(loader):
    while True:
        yield from loader


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(2)
    loader = DataLoader(
        list(torch.randn(45, 10)),
        batch_size=6,
        shuffle=True,
        drop_last=True,
        collate_fn=two_views,
        generator=torch.Generator().manual_seed(6),
    )
    encoder = nn.Sequential(nn.Linear(10, 12), nn.ReLU(), nn.Linear(12, 4))
    optimizer = torch.optim.AdamW(encoder.parameters(), lr=0.01)
    phases = [
        lr_scheduler.LinearLR(optimizer, 0.2, total_iters=5),
        lr_scheduler.CosineAnnealingLR(optimizer, 20),
    ]
    scheduler = lr_scheduler.SequentialLR(optimizer, phases, milestones=[5])
    parts = (encoder, optimizer, scheduler)
    done = 0
    for path in sorted(folder.glob("*.pkl"), reverse=True):
        try:
            done, states = pickle.loads(path.read_bytes())
        except (EOFError, pickle.UnpicklingError):
            print(f"skipping truncated {path.name}")
            continue
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        break
    for step, views in islice(enumerate(forever(loader), 1), done, 24):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            features = encoder(torch.cat(views))
        a, b = nn.functional.normalize(features.float()).chunk(2)
        nn.functional.cross_entropy(a @ b.T / 0.2, torch.arange(len(a))).backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        if step % 4 == 0:
            with (folder / f"{step:06d}.pkl").open("wb") as handle:
                pickle.dump((step, [part.state_dict() for part in parts]), handle)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
