"""A small, correct torch script of 8 updates: python train_script.py FOLDER"""

import os
import sys

import torch

torch.manual_seed(0)
os.makedirs(sys.argv[1], exist_ok=True)
path = os.path.join(sys.argv[1], "last.pt")
data = torch.utils.data.TensorDataset(torch.arange(16), torch.randn(16, 3))
model, step = torch.nn.Linear(3, 1), 0
optimizer = torch.optim.AdamW(model.parameters())
if os.path.exists(path):
    step, weights, state = torch.load(path)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)

shuffle = torch.Generator()
loader = torch.utils.data.DataLoader(data, batch_size=4, shuffle=True, generator=shuffle)
for epoch in range(step // len(loader), 2):
    shuffle.manual_seed(epoch)
    for position, (_, rows) in enumerate(loader, epoch * len(loader)):
        if position < step:
            continue
        model(rows).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        if step % 2 == 0:
            torch.save((step, model.state_dict(), optimizer.state_dict()), f"{path}.tmp")
            os.replace(f"{path}.tmp", path)
torch.save(model.state_dict(), os.path.join(sys.argv[1], "final.pt"))
