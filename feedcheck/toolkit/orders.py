"""Decides whether a sequence of dataset indices looks shuffled."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

_FEWEST_RECORDS = 12
_FEWEST_RUNS = 7
_RUNS_EXAMINED, _LONGEST_PERIOD = 2_048, 64
# An order is not a shuffle if one simple rule explains this share of its indices.
_EXPLAINED = 0.8


def looks_shuffled(order: Iterable[int]) -> bool:
    """Return whether no simple rule explains this order, which may have gaps and repeats.

    A sorted, reversed, strided, sharded or interleaved order is not a shuffle, batched or not. A
    shuffle within a buffer counts, and so does a shuffle of many whole batches. The answer is False
    when there is too little to go on, such as fewer than 12 distinct indices.
    """
    places = _ranked(list(dict.fromkeys(order)))
    runs = _ranked(_starts_of_runs(places)[:_RUNS_EXAMINED])
    if len(places) < _FEWEST_RECORDS or len(runs) < _FEWEST_RUNS:
        return False
    # The inverse is mostly ascending when several sequential streams are interleaved.
    inverse = sorted(range(len(runs)), key=runs.__getitem__)
    return not any(_is_monotonic(each) or _is_periodic(each) for each in (runs, inverse))


def _ranked(values: Sequence[int]) -> list[int]:
    rank = {value: index for index, value in enumerate(sorted(values))}
    return [rank[value] for value in values]


def _starts_of_runs(order: Sequence[int]) -> list[int]:
    """Return the first index of each consecutive run, so batch and file sizes do not matter."""
    return [*order[:1], *(b for a, b in itertools.pairwise(order) if abs(a - b) != 1)]


def _is_monotonic(order: Sequence[int]) -> bool:
    rising = sum(a < b for a, b in itertools.pairwise(order)) / (len(order) - 1)
    return max(rising, 1 - rising) > _EXPLAINED


def _is_periodic(order: Sequence[int]) -> bool:
    """Return whether, for some period p, `order[i + p] - order[i]` mostly has only two values."""
    for period in range(1, min(len(order) // 3, _LONGEST_PERIOD) + 1):
        distances = Counter(b - a for a, b in zip(order, order[period:], strict=False))
        if sum(count for _, count in distances.most_common(2)) > _EXPLAINED * distances.total():
            return True
    return False
