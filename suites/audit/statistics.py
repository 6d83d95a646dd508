"""Whether two shares differ by more than chance."""

import math

# A difference counts if chance gives it less than about once in a million tries.
SURPRISING = math.log(1e6)


def surprise(seen: float, expected: float, samples: float) -> float:
    """By the Chernoff bound, chance gives a share this far off at most once in e to this power."""
    total = 0.0
    for got, wanted in ((seen, expected), (1 - seen, 1 - expected)):
        if got > 0:
            total += got * math.log(got / wanted) if wanted > 0 else math.inf
    return samples * total
