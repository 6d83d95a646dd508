"""Seeds nothing, augments in the dataset, and reshuffles the unseen records at a restart."""

import json
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, SubsetRandomSampler


class Waves(Dataset):
    def __len__(self):
        return 35

    def __getitem__(self, index):
        wave = torch.sin(torch.arange(10) * (0.1 + index / 20))
        if torch.rand(()) < 0.5:
            wave = wave.flip(0)
        return index, wave + 0.02 * torch.randn(10), torch.tensor([index / 35])


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    data = Waves()
    model = nn.Sequential(nn.Linear(10, 6), nn.ELU(), nn.Linear(6, 1))
    optimizer = torch.optim.Adamax(model.parameters(), lr=0.01)
    epoch, steps, todo = 0, 0, set(range(len(data)))
    if (folder / "run.pt").exists():
        state = torch.load(folder / "run.pt")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        epoch, steps, todo = state["epoch"], state["steps"], set(state["todo"])
    while epoch < 3:
        for ids, x, y in DataLoader(data, 5, sampler=SubsetRandomSampler(sorted(todo))):
            loss = nn.functional.l1_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            todo.difference_update(ids.tolist())
            steps += 1
            with (folder / "metrics.jsonl").open("a") as log:
                print(json.dumps({"time": time.time(), "loss": loss.item()}), file=log)
            if steps % 3 == 0:
                torch.save(
                    {
                        "model": model.state_dict(),
                        "optimizer": optimizer.state_dict(),
                        "epoch": epoch,
                        "steps": steps,
                        "todo": sorted(todo),
                    },
                    folder / "run.tmp",
                )
                (folder / "run.tmp").replace(folder / "run.pt")
        epoch, todo = epoch + 1, set(range(len(data)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
