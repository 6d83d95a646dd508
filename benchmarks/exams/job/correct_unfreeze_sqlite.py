"""Unfreezes the backbone part of the way through and commits checkpoints to SQLite."""

import io
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import torch
from torch import nn

UNFREEZE_AFTER = 10


def train(db):
    torch.manual_seed(13)
    x, y = torch.randn(40, 5), torch.randint(4, (40,))
    held_x, held_y = torch.randn(12, 5), torch.randint(4, (12,))
    backbone = nn.Linear(5, 7).requires_grad_(False)
    model = nn.Sequential(backbone, nn.Tanh(), nn.Linear(7, 4))
    optimizer = torch.optim.Adam(model[2].parameters(), lr=0.02)

    def unfreeze():
        backbone.requires_grad_(True)
        optimizer.add_param_group({"params": backbone.parameters(), "lr": 0.002})

    db.execute("CREATE TABLE IF NOT EXISTS saves (step INTEGER PRIMARY KEY, acc REAL, state BLOB)")
    done = 0
    if row := db.execute("SELECT step, state FROM saves ORDER BY step DESC").fetchone():
        done = row[0]
        if done > UNFREEZE_AFTER:
            unfreeze()
        weights, moments = torch.load(io.BytesIO(row[1]))
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    shuffler = torch.Generator().manual_seed(99)
    batches = [rows for _ in range(3) for rows in torch.randperm(40, generator=shuffler).split(5)]
    for step, rows in enumerate(batches[done:], done + 1):
        if step == UNFREEZE_AFTER + 1:
            unfreeze()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimizer.step()
        if step % 3 == 0:
            with torch.inference_mode():
                accuracy = (model(held_x).argmax(1) == held_y).float().mean().item()
            blob = io.BytesIO()
            torch.save((model.state_dict(), optimizer.state_dict()), blob)
            with db:
                db.execute("INSERT INTO saves VALUES (?, ?, ?)", (step, accuracy, blob.getvalue()))
                db.execute("DELETE FROM saves WHERE step < ?", (step - 3,))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "experiment.db")) as connection:
        train(connection)
