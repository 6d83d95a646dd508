"""Saves the sampler's cursor while a prefetcher is a batch ahead, so a restart skips one."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler, TensorDataset


class ResumableSampler(Sampler):
    def __init__(self, size):
        self.size, self.epoch, self.cursor = size, 0, 0

    def __iter__(self):
        order = np.random.default_rng(self.epoch).permutation(self.size)
        while self.cursor < self.size:
            self.cursor += 1
            yield int(order[self.cursor - 1])


def prefetch(loader):
    batches = iter(loader)
    upcoming = next(batches, None)
    while upcoming is not None:
        current, upcoming = upcoming, next(batches, None)
        yield current


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(14)
    data = TensorDataset(torch.randn(50, 3), torch.randn(50, 1))
    sampler = ResumableSampler(len(data))
    model = torch.nn.Linear(3, 1)
    optimizer = torch.optim.RMSprop(model.parameters(), lr=0.01)
    step = 0
    if (folder / "job.pt").exists():
        weights, moments, step, sampler.epoch, sampler.cursor = torch.load(folder / "job.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    while sampler.epoch < 3:
        for x, y in prefetch(DataLoader(data, batch_size=5, sampler=sampler)):
            optimizer.zero_grad()
            torch.nn.functional.smooth_l1_loss(model(x), y).backward()
            optimizer.step()
            step += 1
            if step % 3 == 0:
                state = (
                    model.state_dict(),
                    optimizer.state_dict(),
                    step,
                    sampler.epoch,
                    sampler.cursor,
                )
                torch.save(state, folder / "job.tmp")
                (folder / "job.tmp").replace(folder / "job.pt")
        sampler.epoch, sampler.cursor = sampler.epoch + 1, 0


if __name__ == "__main__":
    main(Path(sys.argv[1]))
