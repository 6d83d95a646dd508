"""Divides five shuffled shards between two workers and leaves one unread in every epoch."""

import random
import sys
from itertools import islice
from pathlib import Path

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Shards(IterableDataset):
    def __init__(self, shards):
        self.shards, self.epoch = shards, 0

    def __len__(self):
        return sum(len(shard) for shard in self.shards)

    def __iter__(self):
        worker = get_worker_info()
        shards = random.Random(self.epoch).sample(self.shards, len(self.shards))
        each = len(shards) // worker.num_workers
        for shard in shards[worker.id * each : (worker.id + 1) * each]:
            for row in shard:
                yield row[:4], row[4:]


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(6)
    data = Shards([torch.randn(8, 5) for _ in range(5)])
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.8)
    first, skip = 0, 0
    if (folder / "last.pt").exists():
        weights, moments, first, skip = torch.load(folder / "last.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    for epoch in range(first, 3):
        data.epoch = epoch
        for count, (x, y) in islice(enumerate(DataLoader(data, 4, num_workers=2), 1), skip, None):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            if count % 2 == 0:
                state = (model.state_dict(), optimizer.state_dict(), epoch, count)
                torch.save(state, folder / "last.tmp")
                (folder / "last.tmp").replace(folder / "last.pt")
        skip = 0


if __name__ == "__main__":
    main(Path(sys.argv[1]))
