"""How long a pipeline's stream is, found by reading it once, within limits."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.pipeline import Pipeline
from feedcheck.toolkit.elements import Freezer

# A stream that goes past any of these is treated as endless.
OWN_DATA_ELEMENTS = 100_000
GENERATED_ELEMENTS, ELEMENTS_PER_RECORD = 1_000, 20
MAX_BYTES = 128 << 20

# An endless stream over a factory's own data is cut only this far in.
_OWN_DATA_CUTS = 2_000
_LAPS = 3


class Shape(NamedTuple):
    ends: bool
    # The length, or for an endless stream the furthest cut.
    last_cut: int
    # No pass is read beyond this many elements.
    limit: int
    seconds_per_element: float
    bytes_per_element: float

    def limit_for(self, cut: int) -> int:
        """A cut beyond `last_cut` in an endless stream still has elements after it."""
        return self.limit if self.ends else self.limit + max(cut - self.last_cut, 0)


def most_elements(records: Sequence[int] | None) -> int:
    if records is None:
        return OWN_DATA_ELEMENTS
    return GENERATED_ELEMENTS + ELEMENTS_PER_RECORD * len(records)


def measure(pipeline: Pipeline, freezer: Freezer, options: Options, seconds: float) -> Shape:
    """Read one pass, for at most about `seconds` unless every cut is asked for."""
    records = pipeline.case.records
    named = options.furthest_named_cut
    if records is None:
        last_cut, window = _OWN_DATA_CUTS, 200
    else:
        last_cut, window = _LAPS * len(records) + 4, len(records) + 16
        seconds /= 10
    last_cut = max(last_cut, named)
    most = max(most_elements(records), last_cut + window)
    # Time does not cut short a stream that is about as long as its records.
    least = named + (2 * last_cut + window if records is not None else 32)
    started, weight = time.monotonic(), freezer.weight
    pipeline.take(1)
    first = time.monotonic()
    while not pipeline.ended and len(pipeline.seen) < most and freezer.weight - weight < MAX_BYTES:
        if (
            options.cuts != "all"
            and len(pipeline.seen) > least
            and time.monotonic() > started + seconds
        ):
            break
        pipeline.take(min(8, most - len(pipeline.seen)))
    read = len(pipeline.seen)
    costs = ((time.monotonic() - first) / max(read, 1), (freezer.weight - weight) / max(read, 1))
    if pipeline.ended:
        return Shape(True, read, 2 * read + 100, *costs)
    last_cut = min(last_cut, max(read - window, read // 2))
    return Shape(False, last_cut, min(last_cut + window, read), *costs)
