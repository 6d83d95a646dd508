"""Comparing parts of two streams that do not end, and that may cycle through their records.

In such a stream a lost record comes again one lap later, so counting records shows little. These
functions compare positions instead. Standalone scripts copy them.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def slip_between(expected: Sequence[T], got: Sequence[T]) -> tuple[int, int] | None:
    """Return the position and length of a single jump that explains the difference, if any does.

    The length is positive if `got` skips items, and negative if it has items too many. Of the
    jumps that fit a stream with laps, the shortest is chosen.
    """
    size = min(len(expected), len(got))
    start = next((index for index in range(size) if expected[index] != got[index]), size)
    for length in range(1, (size - start) // 2 + 1):
        for ahead, behind, sign in ((expected, got, 1), (got, expected, -1)):
            if ahead[start + length] != behind[start]:
                continue
            if ahead[start + length : size] == behind[start : size - length]:
                return start, sign * length
    return None


def beyond_the_loss(
    before: Sequence[T], expected: Sequence[T], got: Sequence[T], allowed: int
) -> tuple[str, list[T]] | None:
    """Return "lost" or "repeated" and the records at fault, unless `allowed` losses explain it."""
    if _skips_at_most(expected, got, allowed):
        return None
    if slip := slip_between(expected, got):
        start, length = slip
        if length < 0:
            return "repeated", list(dict.fromkeys(got[start : start - length]))
        skipped = list(dict.fromkeys(expected[start : start + length]))
        return ("lost", skipped) if len(skipped) > allowed else None
    # The order has changed too, as after a shuffle buffer is refilled. Besides the records that
    # were lost, as many again may still be waiting in the new buffer.
    margin = 2 * allowed
    lap, new_lap = (_until_a_repeat([*before, *side]) for side in (expected, got))
    runs = _runs([*before, *got])
    if len(new_lap) < min(len(lap) - margin, len(runs)):
        # A record has come again too soon: the stream went back, or its lap ended early.
        seen = set(new_lap)
        if seen.isdisjoint(lap[-allowed - 1 :]):
            return "repeated", [runs[len(new_lap)]]
        return "lost", [record for record in lap if record not in seen]
    owed: Counter[T] = Counter()
    overdue = 0
    for due, came in zip(expected, got, strict=False):
        for record, change in ((due, 1), (came, -1)):
            overdue += int(owed[record] + change > 0) - int(owed[record] > 0)
            owed[record] += change
        if overdue > margin:
            return "lost", [record for record, count in owed.items() if count > 0]
    return None


def _skips_at_most(expected: Sequence[T], got: Sequence[T], allowed: int) -> bool:
    """Return whether `got` is `expected` with at most `allowed` items left out."""
    matched = skipped = 0
    for item in expected:
        if matched == len(got):
            break
        if item == got[matched]:
            matched += 1
        else:
            skipped += 1
    return skipped <= allowed


def _runs(records: Sequence[T]) -> list[T]:
    """Collapse each record that fills several places in a row, as a document's tokens do."""
    return [record for record, _ in itertools.groupby(records)]


def _until_a_repeat(records: Sequence[T]) -> list[T]:
    seen: dict[T, None] = {}
    for record in _runs(records):
        if record in seen:
            break
        seen[record] = None
    return list(seen)
