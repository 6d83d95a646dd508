"""Accumulates padded dataclass batches, short last window included, behind a latest symlink."""

import random
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

ACCUMULATE = 3


@dataclass
class Batch:
    tokens: torch.Tensor
    labels: torch.Tensor


def collate(examples):
    tokens, labels = zip(*examples, strict=True)
    return Batch(nn.utils.rnn.pad_sequence(list(tokens), batch_first=True), torch.tensor(labels))


def length_buckets(examples, epoch):
    rng = random.Random(epoch)
    order = sorted(range(len(examples)), key=lambda i: len(examples[i][0]) + 3 * rng.random())
    batches = [order[i : i + 3] for i in range(0, len(order), 3)]
    rng.shuffle(batches)
    return batches


def main(root):
    torch.manual_seed(8)
    examples = [(torch.randint(1, 60, (4 + i % 6,)), i % 3) for i in range(59)]
    model = nn.Sequential(nn.EmbeddingBag(60, 6, padding_idx=0), nn.Linear(6, 3))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    latest = root / "latest"
    first, cursor, updates = 0, 0, 0
    if latest.exists():
        model.load_state_dict(torch.load(latest / "model.bin"))
        optimizer.load_state_dict(torch.load(latest / "optimizer.bin"))
        first, cursor, updates = torch.load(latest / "progress.bin")
    for epoch in range(first, 3):
        batches = length_buckets(examples, epoch)
        for batch in DataLoader(examples, batch_sampler=batches[cursor:], collate_fn=collate):
            (nn.functional.cross_entropy(model(batch.tokens), batch.labels) / ACCUMULATE).backward()
            cursor += 1
            if cursor % ACCUMULATE and cursor < len(batches):
                continue
            optimizer.step()
            optimizer.zero_grad()
            updates += 1
            if updates % 3 == 0:
                folder = root / f"update{updates}"
                folder.mkdir(parents=True, exist_ok=True)
                torch.save(model.state_dict(), folder / "model.bin")
                torch.save(optimizer.state_dict(), folder / "optimizer.bin")
                torch.save((epoch, cursor, updates), folder / "progress.bin")
                link = root / "latest.next"
                link.unlink(missing_ok=True)
                link.symlink_to(folder.name)
                link.replace(latest)
        cursor = 0


if __name__ == "__main__":
    main(Path(sys.argv[1]))
