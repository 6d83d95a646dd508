"""Trains a denoiser while a thread writes deep-copied snapshots, one at a time."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler


class Trainer:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "snapshot.pt"
        torch.manual_seed(21)
        self.signals = torch.randn(36, 8)
        self.model = nn.Sequential(nn.Linear(8, 4), nn.SiLU(), nn.Linear(4, 8))
        self.optimizer = torch.optim.NAdam(self.model.parameters(), lr=0.01)
        self.step = 0
        if self.path.exists():
            self.step, weights, moments = torch.load(self.path)
            self.model.load_state_dict(weights)
            self.optimizer.load_state_dict(moments)

    def write(self, snapshot):
        torch.save(snapshot, self.path.with_suffix(".writing"))
        self.path.with_suffix(".writing").replace(self.path)

    def fit(self, pool):
        sampler = DistributedSampler(self.signals, num_replicas=1, rank=0, seed=21)
        loader = DataLoader(self.signals, batch_size=4, sampler=sampler)
        pending = None
        for epoch in range(self.step // len(loader), 3):
            sampler.set_epoch(epoch)
            for clean in list(loader)[self.step % len(loader) :]:
                noisy = clean + 0.3 * torch.randn_like(clean)
                self.optimizer.zero_grad()
                nn.functional.mse_loss(self.model(noisy), clean).backward()
                self.optimizer.step()
                self.step += 1
                if pending is not None:
                    pending.result()
                if self.step % 3 == 0:
                    live = (self.step, self.model.state_dict(), self.optimizer.state_dict())
                    pending = pool.submit(self.write, copy.deepcopy(live))
        if pending is not None:
            pending.result()


if __name__ == "__main__":
    with ThreadPoolExecutor(max_workers=1) as executor:
        Trainer(Path(sys.argv[1])).fit(executor)
