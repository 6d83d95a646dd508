"""Correct: F1 comes from one confusion matrix, which is reduced to rank 0 only.

Records go to ranks by their value, so shards are uneven or empty. The last class never occurs,
so its F1 is NaN in every split and is left out of the macro average.
"""

import numpy as np
import torch
import torch.distributed as dist


def make(records, batch_size, rank, world_size):
    mine = np.array([r for r in records if r // 5 % world_size == rank], dtype=np.int64)
    confusion = np.zeros((5, 5), dtype=np.int64)
    for start in range(0, len(mine), batch_size):
        ids = mine[start : start + batch_size]
        np.add.at(confusion, (ids % 4, np.where(ids % 7 < 4, ids % 4, ids // 3 % 4)), 1)
    if world_size > 1:
        dist.reduce(torch.from_numpy(confusion), dst=0)
    support = confusion.sum(0) + confusion.sum(1)
    f1 = np.divide(2 * confusion.diagonal(), support, out=np.full(5, np.nan), where=support > 0)
    macro = float(f1[support > 0].mean()) if support.any() else 0.0
    return {"macro_f1": macro, "per_class": f1, "confusion": confusion}
