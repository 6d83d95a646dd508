"""Runs minibatch LBFGS and overwrites two slots in turn, trusting only a matching checksum."""

import hashlib
import io
import sys
from functools import partial
from pathlib import Path

import torch

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(3)
inputs = torch.randn(64, 4, dtype=torch.float64)
targets = inputs.sin().sum(1, keepdim=True)
net = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1)).double()
solver = torch.optim.LBFGS(
    net.parameters(), lr=0.5, max_iter=3, history_size=4, line_search_fn="strong_wolfe"
)


def intact_slots():
    for slot in folder.glob("slot?.bin"):
        raw = slot.read_bytes()
        if hashlib.sha256(raw[32:]).digest() == raw[:32]:
            yield torch.load(io.BytesIO(raw[32:]))


def closure(x, y):
    solver.zero_grad()
    loss = (net(x) - y).square().mean()
    loss.backward()
    return loss


start = 0
if newest := max(intact_slots(), key=lambda state: state["step"], default=None):
    net.load_state_dict(newest["net"])
    solver.load_state_dict(newest["solver"])
    start = newest["step"]

for step in range(start + 1, 17):
    sweep, chunk = divmod(step - 1, 4)
    rows = torch.randperm(64, generator=torch.Generator().manual_seed(sweep)).chunk(4)[chunk]
    solver.step(partial(closure, inputs[rows], targets[rows]))
    if step % 2 == 0:
        buffer = io.BytesIO()
        torch.save({"net": net.state_dict(), "solver": solver.state_dict(), "step": step}, buffer)
        with open(folder / f"slot{step // 2 % 2}.bin", "wb") as handle:
            handle.write(hashlib.sha256(buffer.getvalue()).digest())
            handle.write(buffer.getvalue())
