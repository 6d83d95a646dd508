"""How long a pipeline's stream is. It is counted, never timed, so all machines agree."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from feedcheck.core import Violation
from feedcheck.toolkit import MOST_RECORDS, Evidence, elements_of

if TYPE_CHECKING:
    from feedcheck.suites.resume.training_run import Run

# A stream of a factory's own data is read this far, or on request `FURTHEST`, to find its end.
OWN_DATA_LIMIT, FURTHEST = 2_048, 100_000
# So many are looked at, to see whether elements differ.
SAMPLE = 256
_SPARE_ELEMENTS, _ELEMENTS_PER_RECORD = 1_000, 20
_LAPS = 3
_OWN_DATA_WINDOW = 200


class Stream(NamedTuple):
    """What reading one epoch has shown."""

    # How many elements were read, and whether that was all.
    length: int
    ends: bool
    has_epochs: bool = False
    varied: bool = False
    # What `len()` says.
    declared: int | None = None
    # For choosing cases beyond the required ones.
    seconds_per_element: float = 0.0
    # What stopped the reading, if the subject did.
    violation: Evidence | None = None
    # The length, or the furthest cut in a stream that does not end.
    last_cut: int = 0
    # Of the elements that were looked at.
    hash: int = 0
    # Whether each epoch is a single batch, as in full-batch training.
    is_one_batch: bool = False

    def whole_rest(self, cut: int, records: Sequence[int] | None) -> int:
        """The window that holds all that follows a cut, and would show too many elements."""
        if self.ends:
            return max(2 * self.length - cut, 0) + 100
        beyond = _OWN_DATA_WINDOW if records is None else len(records) + 16
        return max(self.last_cut - cut, 0) + beyond


def counting_limit(records: Sequence[int] | None) -> int:
    if records is None:
        return OWN_DATA_LIMIT
    return _SPARE_ELEMENTS + _ELEMENTS_PER_RECORD * len(records)


def count_stream(run: "Run", limit: int) -> Stream:
    pipeline, started = None, time.monotonic()
    try:
        pipeline = run.start()
        declared = pipeline.declared_length()
        # A wrong `len()` is another fault, so it says only how far to read.
        if declared is not None and declared <= MOST_RECORDS:
            limit = max(limit, 2 * declared + 100)
        pipeline.take(1, "first")
        started = time.monotonic()
        pipeline.take(SAMPLE - 1, "sample")
        pipeline.take(limit - SAMPLE)
    except Violation as violation:
        return Stream(_elements_read(run), ends=True, violation=violation.evidence)
    length = _elements_read(run)
    sample = tuple(elements_of(pipeline.takes))
    pace = (time.monotonic() - started) / max(length, 1)
    ends, varied = pipeline.ended, len({*sample}) > 1
    stream = Stream(length, ends, pipeline.has_epochs, varied, declared, pace, hash=hash(sample))
    is_one_batch = length == 1 and pipeline.has_epochs and not isinstance(sample[0], int | str)
    return stream._replace(is_one_batch=is_one_batch)


def _elements_read(run: "Run") -> int:
    return sum(event.count for event in run.recorder.history.events if event.rank == run.rank)


def longest(streams: Sequence[Stream], records: Sequence[int] | None) -> Stream:
    """What stands for the streams of all ranks."""
    stream = max(streams, key=lambda each: (bool(each.violation), not each.ends, each.length))
    if stream.ends:
        return stream._replace(last_cut=stream.length)
    laps = stream.length if records is None else _LAPS * len(records) + 4
    return stream._replace(last_cut=min(laps, FURTHEST))
