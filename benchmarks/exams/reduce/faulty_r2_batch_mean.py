"""Fault: R squared's total sum of squares is taken about each batch's own mean.

The mean squared error that is reported beside it is right.
"""

import numpy as np


def make(records, batch_size):
    residual = spread = 0.0
    for start in range(0, len(records), batch_size):
        ids = np.asarray(records[start : start + batch_size], dtype=float)
        target = 10 + 3 * np.sin(ids * 1.7)
        predicted = target + 0.4 * np.cos(ids * 0.9)
        residual += np.sum((target - predicted) ** 2)
        spread += np.sum((target - target.mean()) ** 2)
    r2 = 1 - residual / spread if spread else 0.0
    return {"mse": residual / len(records), "fit": {"r2": r2}}
