"""Tests whether an observed share differs from an expected share by more than chance."""

import math

# A difference counts if chance gives it less than about once in a million tries.
SURPRISING = math.log(1e6)


def surprise(seen: float, expected: float, samples: float) -> float:
    """Return s such that chance gives a share this far from `expected` with probability <= e**-s.

    This is the Chernoff bound for a share of `samples` independent draws.
    """
    total = 0.0
    for got, wanted in ((seen, expected), (1 - seen, 1 - expected)):
        if got > 0:
            total += got * math.log(got / wanted) if wanted > 0 else math.inf
    return samples * total
