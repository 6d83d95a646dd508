"""Trains a student with mixup against its moving-average teacher and keeps two checkpoints."""

import copy
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

root = Path(sys.argv[1])
root.mkdir(parents=True, exist_ok=True)
torch.manual_seed(7)
images, labels = torch.rand(56, 1, 5, 5), torch.randint(3, (56,))
student = nn.Sequential(
    nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(18, 3)
)
teacher = copy.deepcopy(student).requires_grad_(False).eval()
optimizer = torch.optim.SGD(student.parameters(), lr=0.05, momentum=0.9, nesterov=True)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=28)
stateful = [student, teacher, optimizer, scheduler]

if found := sorted(root.glob("iter_*.pt")):
    for item, state in zip(stateful, torch.load(found[-1]), strict=True):
        item.load_state_dict(state)

for step in range(scheduler.last_epoch, 28):
    epoch, position = divmod(step, 7)
    rows = np.random.default_rng([7, epoch]).permutation(56).reshape(7, 8)[position]
    x, y = images[rows], labels[rows]
    lam = float(np.random.default_rng().beta(2, 2))
    partner = torch.randperm(8)
    mixed = lam * x + (1 - lam) * x[partner]
    logits = student(mixed)
    loss = lam * F.cross_entropy(logits, y) + (1 - lam) * F.cross_entropy(logits, y[partner])
    loss = loss + 0.3 * F.mse_loss(logits, teacher(mixed))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()
    for slow, fast in zip(
        teacher.state_dict().values(), student.state_dict().values(), strict=True
    ):
        if slow.is_floating_point():
            slow.lerp_(fast, 0.1)
    if (step + 1) % 4 == 0:
        torch.save([item.state_dict() for item in stateful], root / "incoming")
        (root / "incoming").replace(root / f"iter_{step + 1:05d}.pt")
        for old in sorted(root.glob("iter_*.pt"))[:-2]:
            old.unlink()
