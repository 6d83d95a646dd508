"""Choosing sizes to try: a ladder of sizes that double, and the numbers in the subject's code."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from feedcheck.core import Subject

# One dimension, such as the number of records, may take this share of a law's time.
SHARE = 0.05
# A large size costs as much as all smaller ones together, so only small sizes get neighbours.
_NEIGHBOURS_UP_TO = 512


def near(numbers: Iterable[int]) -> set[int]:
    """Return each number, the numbers on both sides of it, and its double."""
    return {size for n in numbers for size in (n - 1, n, n + 1, 2 * n) if size > 0}


def climb(
    subject: Subject[Any],
    dimension: str,
    numbers: Iterable[int],
    *,
    top: int,
    most: int,
    share: float = SHARE,
    is_dense: bool = True,
) -> Iterator[int]:
    """Yield sizes to try in `dimension` while time allows, and record the largest for the report.

    The ladder doubles up to `top`, and the sizes near `numbers` go up to `most`. The caller runs
    each size before it asks for the next, so the time between the two is what that size cost.
    Without `is_dense`, every second rung is left out, and so are the rungs' neighbours.
    """
    own = {size for size in near(numbers) if size <= most}
    # A rung lies just past a power of two. Rungs also lead up to the subject's largest number,
    # so that the cost of each size is estimated from one that is at least half as large.
    powers = [2**k for k in range(max(top, *own, 1).bit_length())]
    if not is_dense:
        powers = [power for power in powers if (top.bit_length() - power.bit_length()) % 2 == 0]
    first = own | {min(power + 1, most) for power in powers}
    last_neighbour = min(top // 4, _NEIGHBOURS_UP_TO, most) if is_dense else 0
    neighbours = {n for power in powers for n in (power - 1, power) if 0 < n <= last_neighbour}
    until = time.monotonic() + share * subject.trial.seconds
    for sizes in (first, neighbours - first):
        seconds_per_unit = 0.0
        for size in sorted(sizes):
            started = time.monotonic()
            if size * seconds_per_unit >= min(until - started, subject.seconds_left()):
                break
            yield size
            seconds_per_unit = (time.monotonic() - started) / size
            furthest = subject.coverage.furthest
            furthest[dimension] = max(furthest.get(dimension, 0), size)


def lower(number: int, least: int = 0) -> list[int]:
    """Return smaller numbers for a shrinker, from `least` up to `number - 1`."""
    distance = number - least
    return [number - (distance >> shift) for shift in range(max(distance, 0).bit_length())]
