"""Correct: batch means and variances are merged with Chan's formula.

The residuals are centred first, so the reported bias is zero but for rounding, which differs
from one batch size to another.
"""

import numpy as np


def make(records, batch_size):
    ids = np.asarray(records, dtype=float)
    residuals = np.sin(ids * 0.77) + ids % 3
    residuals -= residuals.mean()
    count, mean, squares, worst = 0, 0.0, 0.0, 0.0
    for start in range(0, len(ids), batch_size):
        batch = residuals[start : start + batch_size]
        delta, total = batch.mean() - mean, count + len(batch)
        squares += batch.var() * len(batch) + delta**2 * count * len(batch) / total
        mean += delta * len(batch) / total
        count, worst = total, max(worst, np.abs(batch).max())
    return {"bias": mean, "std": np.sqrt(squares / count), "worst": worst}
