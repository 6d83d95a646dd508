"""Correct: it scores its own sentences, with any padding, and masks the padding out.

The two averages give different numbers from each other, but neither depends on the batch size.
"""

from typing import Literal

import numpy as np


def make(batch_size, side: Literal["left", "right"] = "right", per_sentence: bool = False):
    rng = np.random.default_rng(15)
    bigram = np.log(rng.dirichlet(np.ones(20), size=20))
    sentences = sorted((rng.integers(0, 20, rng.integers(2, 15)) for _ in range(47)), key=len)
    total = count = 0.0
    for start in range(0, len(sentences), batch_size):
        rows = sentences[start : start + batch_size]
        width = -(-max(map(len, rows)) // 8) * 8
        gaps = [(width - len(row), 0) if side == "left" else (0, width - len(row)) for row in rows]
        ids = np.stack([np.pad(row, gap, constant_values=-1) for row, gap in zip(rows, gaps)])
        real = (ids[:, :-1] >= 0) & (ids[:, 1:] >= 0)
        nll = -(bigram[ids[:, :-1], ids[:, 1:]] * real).sum(1)
        total += (nll / real.sum(1)).sum() if per_sentence else nll.sum()
        count += len(rows) if per_sentence else real.sum()
    return float(np.exp(total / count))
