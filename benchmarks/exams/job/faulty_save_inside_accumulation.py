"""Saves by microbatch count, so a restart can lose gradients that were not yet applied."""

import random
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

ACCUMULATE, SAVE_EVERY, PER_EPOCH = 2, 5, 20


def pad(examples):
    ids = nn.utils.rnn.pad_sequence([tokens for tokens, _ in examples], batch_first=True)
    return {"input_ids": ids, "labels": torch.tensor([label for _, label in examples])}


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(19)
corpus = [(torch.randint(1, 80, (4 + i % 5,)), i % 2) for i in range(60)]
model = nn.Sequential(nn.EmbeddingBag(80, 6, padding_idx=0), nn.Linear(6, 2))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
micro = 0
if (folder / "train.pt").exists():
    micro, weights, moments = torch.load(folder / "train.pt")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)

for epoch in range(micro // PER_EPOCH, 3):
    order = random.Random(epoch).sample(range(60), 60)[micro % PER_EPOCH * 3 :]
    for batch in DataLoader(corpus, batch_size=3, sampler=order, collate_fn=pad):
        loss = nn.functional.cross_entropy(model(batch["input_ids"]), batch["labels"])
        (loss / ACCUMULATE).backward()
        micro += 1
        if micro % ACCUMULATE == 0:
            optimizer.step()
            optimizer.zero_grad()
        if micro % SAVE_EVERY == 0:
            torch.save((micro, model.state_dict(), optimizer.state_dict()), folder / "train.tmp")
            (folder / "train.tmp").replace(folder / "train.pt")
