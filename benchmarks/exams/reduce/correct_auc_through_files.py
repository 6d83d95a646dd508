"""Correct: the sampler's padding is scored twice but stored by record, so it counts once.

Ranks read through a DataLoader worker and hand their scores over in files. Only rank 0 computes
the AUC; the others return an empty report.
"""

import json
import math

import numpy as np
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler


def make(records, batch_size, rank, world_size, folder):
    sampler = DistributedSampler(records, num_replicas=world_size, rank=rank, seed=3)
    scores = {}
    for ids in DataLoader(records, batch_size=batch_size, sampler=sampler, num_workers=1):
        scores.update({r: round(math.sin(r * 0.83) + 0.6 * (r % 2), 1) for r in ids.tolist()})
    (folder / f"scores-{rank}.json").write_text(json.dumps(scores))
    if world_size > 1:
        dist.barrier()
    if rank != 0:
        return {}
    merged = {}
    for other in range(world_size):
        merged.update(json.loads((folder / f"scores-{other}.json").read_text()))
    positive = np.array([s for r, s in merged.items() if int(r) % 2])
    negative = np.array([s for r, s in merged.items() if not int(r) % 2])
    gaps = np.subtract.outer(positive, negative)
    auc = np.mean((gaps > 0) + 0.5 * (gaps == 0)) if gaps.size else 0.5
    return {"auc": float(auc), "records": len(merged)}
