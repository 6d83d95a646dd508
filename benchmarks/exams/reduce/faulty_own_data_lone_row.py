"""Fault: the batch loop stops one row early, so a last batch of exactly one row is skipped.

The range was copied from a language model's loop. Every other batch size reads all 121 rows.
"""

import numpy as np


def make(batch_size):
    rng = np.random.default_rng(8)
    x = rng.normal(size=(121, 4))
    coefficients = rng.normal(size=4)
    y = x @ coefficients + rng.normal(size=121)
    errors = []
    for start in range(0, len(x) - 1, batch_size):
        rows = slice(start, start + batch_size)
        errors.extend(x[rows] @ coefficients - y[rows])
    return np.array([np.sqrt(np.mean(np.square(errors))), np.mean(np.abs(errors))])
