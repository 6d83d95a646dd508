"""Streams records through two workers and resumes with the state of a StatefulDataLoader."""

import random
import sys
from pathlib import Path

import torch
from torch.utils.data import IterableDataset, get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader


class Stream(IterableDataset):
    def __init__(self, records, epoch):
        self.records, self.epoch, self.sent = records, epoch, 0

    def __iter__(self):
        worker = get_worker_info()
        order = random.Random(self.epoch).sample(range(len(self.records)), len(self.records))
        mine = order[worker.id :: worker.num_workers]
        while self.sent < len(mine):
            row = self.records[mine[self.sent]]
            self.sent += 1
            yield {"x": row[:-1], "y": row[-1:]}

    def state_dict(self):
        return {"sent": self.sent}

    def load_state_dict(self, state):
        self.sent = state["sent"]


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "stream.ckpt"
    torch.manual_seed(5)
    records = torch.randn(40, 5)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.1)

    def save(epoch, position):
        torch.save(
            {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "epoch": epoch,
                "position": position,
            },
            path.with_suffix(".tmp"),
        )
        path.with_suffix(".tmp").replace(path)

    first, position = 0, None
    if path.exists():
        state = torch.load(path, weights_only=False)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first, position = state["epoch"], state["position"]
    for epoch in range(first, 2):
        loader = StatefulDataLoader(Stream(records, epoch), batch_size=4, num_workers=2)
        if epoch == first and position is not None:
            loader.load_state_dict(position)
        for count, batch in enumerate(loader, 1):
            optimizer.zero_grad()
            torch.nn.functional.huber_loss(model(batch["x"]), batch["y"]).backward()
            optimizer.step()
            if count % 3 == 0:
                save(epoch, loader.state_dict())
        save(epoch + 1, None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
