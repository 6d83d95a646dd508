"""Fault: images are padded to the widest in their batch and the pooling includes the padding.

The losses are summed properly, but an image's logits depend on its neighbours.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


def collate(records):
    images = [
        torch.rand(3, 6, 12 + r % 7, generator=torch.Generator().manual_seed(r)) for r in records
    ]
    width = max(image.shape[-1] for image in images)
    padded = [F.pad(image, (0, width - image.shape[-1])) for image in images]
    return torch.stack(padded) * 4, torch.tensor([r % 4 for r in records])


def make(records, batch_size):
    torch.manual_seed(7)
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)
    ).eval()
    total, mass = 0.0, torch.zeros(4)
    with torch.inference_mode():
        for images, labels in DataLoader(records, batch_size=batch_size, collate_fn=collate):
            logits = model(images)
            total += F.cross_entropy(logits, labels, reduction="sum").item()
            mass += logits.softmax(1).sum(0)
    return total / len(records), (mass / len(records)).numpy()
